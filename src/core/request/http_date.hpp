#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/time.hpp"
#include "retry/types.h"

namespace retry {

// nginx's, which reads the three formats of RFC 9110 when they are spelled exactly.
using DateParser = std::int64_t (*)(retry_text_t text);

// Those formats in any letter case and spacing, and ISO 8601 with a zone.
std::optional<WallTime> parse_http_date(std::string_view text, DateParser parse);

}  // namespace retry
