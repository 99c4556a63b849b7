#pragma once

#include <variant>

#include "core/config/policy.hpp"
#include "core/outcome.hpp"
#include "core/request/hints.hpp"

namespace retry {

// The wait before a retry, or why there is none.
using WaitPlan = std::variant<Millis, Outcome>;

// elapsed is the time since the request was first ready to send.
WaitPlan plan_wait(const Policy &policy, Millis backoff, Hint hint, Millis elapsed, Random &random);

}  // namespace retry
