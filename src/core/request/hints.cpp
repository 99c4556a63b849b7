#include "core/request/hints.hpp"

#include <algorithm>

namespace retry {
namespace {

Millis requested_wait(const Reply &reply, DateParser parse_date) {
    if (const auto ms = parse_decimal(header(reply, "retry-after-ms"), 0, forever.count())) {
        return Millis{*ms};
    }

    const std::string_view retry_after = header(reply, "retry-after");
    if (const auto ms = parse_decimal(retry_after, 3, forever.count())) {
        return Millis{*ms};
    }

    const auto until = parse_http_date(retry_after, parse_date);
    if (!until) {
        return 0ms;
    }
    // The upstream's own Date makes the wait right even if its clock is wrong.
    const WallTime now = parse_http_date(header(reply, "date"), parse_date)
                             .value_or(WallTime{Millis{reply.wall_clock}});
    return std::max(*until - now, 0ms);
}

}  // namespace

Hint read_hint(const Reply &reply, DateParser parse_date) {
    return {.wait = requested_wait(reply, parse_date),
            .declined = has_header(reply, "retry-exhausted") ||
                        equal_ignoring_case(header(reply, "x-should-retry"), "false")};
}

bool is_hint_header(std::string_view lowercase_name) {
    return lowercase_name == "retry-after" || lowercase_name == "retry-after-ms" ||
           lowercase_name == "x-should-retry";
}

// Keep-Alive: timeout=5, max=100
Millis pooled_patience(std::string_view keep_alive, bool tls) {
    while (!keep_alive.empty()) {
        std::string_view parameter = keep_alive.substr(0, keep_alive.find_first_of(",;"));
        keep_alive.remove_prefix(std::min(parameter.size() + 1, keep_alive.size()));

        const std::string_view name = parameter.substr(0, parameter.find('='));
        parameter.remove_prefix(std::min(name.size() + 1, parameter.size()));
        const auto timeout = parse_decimal(trim(parameter), 3, forever.count());
        if (timeout && equal_ignoring_case(trim(name), "timeout")) {
            return Millis{*timeout / 2};
        }
    }
    // A handshake is too dear to repeat on a guess.
    return tls ? forever : 1s;
}

}  // namespace retry
