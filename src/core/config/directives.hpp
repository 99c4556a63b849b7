#pragma once

#include <span>
#include <stdexcept>
#include <string_view>

#include "core/config/policy.hpp"

namespace retry {

// Its text is for the operator.
struct ConfigError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Throws ConfigError.
void apply_directive(Policy &policy, std::string_view directive,
                     std::span<const std::string_view> arguments, retry_time_parser_pt parse_time);

// Each directive is inherited whole, unless the block has it too.
void inherit(Policy &policy, const Policy &parent);

}  // namespace retry
