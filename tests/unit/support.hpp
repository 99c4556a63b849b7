#pragma once

// For the tests of single parts of the core.

#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "cluster.hpp"
#include "core/config/directives.hpp"
#include "core/text.hpp"
#include "stand_ins.hpp"

namespace retry::test {

// "retry_max 2; retry_hold on"
inline Policy policy_of(const std::string &configuration) {
    Policy policy;
    std::istringstream lines{configuration};
    for (std::string line; std::getline(lines, line, ';');) {
        std::istringstream in{line};
        const std::vector<std::string> words{std::istream_iterator<std::string>{in}, {}};
        if (!words.empty()) {
            const std::vector<std::string_view> arguments{words.begin() + 1, words.end()};
            apply_directive(policy, words[0], arguments, parse_time);
        }
    }
    return policy;
}

}  // namespace retry::test
