#include "core/config/policy.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace retry {

Failures default_failures() {
    Failures failures;
    failures.set(Failure::error.index()).set(Failure::timeout.index());
    for (const unsigned status : {502, 503, 504}) {
        failures.set(Failure::from_status(status)->index());
    }
    return failures;
}

bool Policy::holds() const {
    return hold.mode == HoldMode::on ||
           (hold.mode == HoldMode::unreachable && max_retries > 0 && when.lists(Failure::error));
}

bool Policy::allows(std::string_view method) const {
    return std::ranges::any_of(
        methods, [&](const std::string &allowed) { return equal_ignoring_case(allowed, method); });
}

}  // namespace retry
