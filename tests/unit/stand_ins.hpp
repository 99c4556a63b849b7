#pragma once

// Strict stand-ins for the parsers that nginx lends to the core.

#include <array>
#include <charconv>
#include <ctime>
#include <string>
#include <string_view>

#include "retry/types.h"

namespace retry::test {

// Seconds and milliseconds only.
inline retry_msec_t parse_time(retry_text_t time) {
    std::uint32_t number = 0;
    const auto [rest, error] = std::from_chars(time.data, time.data + time.size, number);
    const std::string_view unit{rest, time.data + time.size};
    if (error != std::errc{} || (unit != "ms" && unit != "s" && !unit.empty())) {
        return -1;
    }
    return retry_msec_t{number} * (unit == "ms" ? 1 : 1000);
}

// Like ngx_parse_http_time(), it ignores the name of the day and what follows the date. The rest
// must be spelled exactly as strftime() would.
inline std::int64_t parse_date(retry_text_t text) {
    const std::string whole{text.data, text.size};
    const std::size_t end_of_day = whole.find_first_of(", ");
    if (end_of_day == std::string::npos) {
        return -1;
    }
    std::string date = whole.substr(end_of_day + 1);
    date.erase(0, date.find_first_not_of(' '));

    for (const char *format : {"%d %b %Y %T", "%d-%b-%y %T", "%b %d %T %Y", "%b %e %T %Y"}) {
        std::tm parts{};
        if (strptime(date.c_str(), format, &parts) != nullptr) {
            const std::time_t time = timegm(&parts);
            std::array<char, 64> spelled{};
            std::strftime(spelled.data(), spelled.size(), format, &parts);
            if (date.starts_with(spelled.data())) {
                return time;
            }
        }
    }
    return -1;
}

}  // namespace retry::test
