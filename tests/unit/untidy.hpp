#pragma once

// Text as people and servers really write it.

#include <array>
#include <string>

#include "core/text.hpp"
#include "core/time.hpp"

namespace retry::test {

// Any letter may change its case, and each '~' becomes blanks or nothing.
inline std::string untidy(std::string_view pattern, Random &random) {
    constexpr std::array blanks{"", "", " ", "  ", "\t"};
    std::string written;
    for (const char c : pattern) {
        if (c == '~') {
            written += blanks[random() % blanks.size()];
        } else {
            written += random() % 2 == 0 ? to_upper(c) : to_lower(c);
        }
    }
    return written;
}

}  // namespace retry::test
