#pragma once

// The part of a reply that is missing after a break, and whether another reply is exactly that.

#include <cstdint>
#include <optional>

#include "core/request/reply.hpp"

namespace retry {

using Remainder = retry_remainder_t;

// Nothing unless the reply has a length and a strong ETag. passed counts the bytes of its body that
// the client has been given.
std::optional<Remainder> remainder_of(const Facts &facts, std::uint64_t passed);

bool is_remainder(const Facts &facts, const Remainder &remainder);

}  // namespace retry
