#include "core/request/hints.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace retry {
namespace {

std::optional<Millis> parse_milliseconds(std::string_view number, int decimals) {
    const auto ms = parse_decimal(number, decimals, forever.count());
    return ms ? std::optional{Millis{*ms}} : std::nullopt;
}

// The upstream's own Date makes a wait right even if its clock is wrong.
Millis time_until(WallTime moment, const Reply &reply, DateParser parse_date) {
    const WallTime now = parse_http_date(header(reply, "date"), parse_date)
                             .value_or(WallTime{Millis{reply.wall_clock}});
    return std::max(moment - now, 0ms);
}

std::optional<Millis> retry_after(const Reply &reply, DateParser parse_date) {
    if (const auto wait = parse_milliseconds(header(reply, "retry-after-ms"), 0)) {
        return wait;
    }
    const std::string_view value = header(reply, "retry-after");
    if (const auto wait = parse_milliseconds(value, 3)) {
        return wait;
    }
    const auto until = parse_http_date(value, parse_date);
    return until ? std::optional{time_until(*until, reply, parse_date)} : std::nullopt;
}

// Seconds to wait, or a Unix time in seconds or milliseconds. Their sizes are far apart.
std::optional<Millis> reset_time(const Reply &reply, DateParser parse_date) {
    constexpr Millis least_unix_time = 1'000'000'000s;

    const std::string_view standard = header(reply, "ratelimit-reset");
    const std::string_view text =
        parse_milliseconds(standard, 3) ? standard : header(reply, "x-ratelimit-reset");

    const auto value = parse_milliseconds(text, 3);
    if (!value || *value < least_unix_time) {
        return value;
    }
    const Millis in_milliseconds = parse_milliseconds(text, 0).value_or(0ms);
    return time_until(WallTime{in_milliseconds >= least_unix_time ? in_milliseconds : *value},
                      reply, parse_date);
}

std::optional<Millis> reset_time_of_two_limits(const Reply &reply) {
    const auto requests = parse_duration(header(reply, "x-ratelimit-reset-requests"));
    const auto tokens = parse_duration(header(reply, "x-ratelimit-reset-tokens"));
    if (!requests || !tokens) {
        return requests ? requests : tokens;
    }

    const bool lacks_requests = header(reply, "x-ratelimit-remaining-requests") == "0";
    const bool lacks_tokens = header(reply, "x-ratelimit-remaining-tokens") == "0";
    if (!lacks_requests && !lacks_tokens) {
        return std::min(requests, tokens);
    }
    return std::max(lacks_requests ? *requests : 0ms, lacks_tokens ? *tokens : 0ms);
}

}  // namespace

Hint read_hint(const Reply &reply, unsigned status, DateParser parse_date) {
    const bool declined = has_header(reply, "retry-exhausted") ||
                          equal_ignoring_case(header(reply, "x-should-retry"), "false");

    if (has_header(reply, "grpc-retry-pushback-ms")) {
        const auto wait = parse_milliseconds(header(reply, "grpc-retry-pushback-ms"), 0);
        return {wait.value_or(0ms), declined || !wait};
    }

    auto wait = retry_after(reply, parse_date);
    if (!wait && status == 429) {
        wait = reset_time(reply, parse_date);
        wait = wait ? wait : reset_time_of_two_limits(reply);
    }
    return {wait.value_or(0ms), declined};
}

std::optional<Millis> parse_duration(std::string_view text) {
    static constexpr auto units = std::to_array<std::pair<std::string_view, Millis>>(
        {{"ms", 1ms}, {"s", 1s}, {"m", 1min}, {"h", 1h}});

    if (const auto seconds = parse_milliseconds(text, 3); seconds || text.empty()) {
        return seconds;
    }

    // Go uses these only alone.
    for (const auto &[unit, in_a_millisecond] :
         {std::pair<std::string_view, int>{"µs", 1'000}, {"us", 1'000}, {"ns", 1'000'000}}) {
        const std::size_t digits = text.size() - std::min(unit.size(), text.size());
        if (equal_ignoring_case(text.substr(digits), unit)) {
            const auto count = parse_decimal(trim(text.substr(0, digits)), 0, forever.count());
            return count ? std::optional{Millis{(*count + in_a_millisecond - 1) / in_a_millisecond}}
                         : std::nullopt;
        }
    }

    Millis total{};
    while (!(text = trim(text)).empty()) {
        const std::string_view number = text.substr(0, text.find_first_not_of(".0123456789"));
        text = trim(text.substr(number.size()));

        const auto *unit = std::ranges::find_if(
            units, [&](const auto &each) { return remove_prefix_ignoring_case(text, each.first); });
        if (unit == units.end()) {
            return std::nullopt;
        }
        const auto thousandths = parse_decimal(number, 3, forever / unit->second);
        if (!thousandths) {
            return std::nullopt;
        }
        total = std::min(total + (*thousandths * unit->second + 999ms) / 1000, forever);
    }
    return total;
}

bool is_hint_header(std::string_view lowercase_name) {
    return lowercase_name == "retry-after" || lowercase_name == "retry-after-ms" ||
           lowercase_name == "x-should-retry" || lowercase_name == "grpc-retry-pushback-ms" ||
           lowercase_name.starts_with("ratelimit-") || lowercase_name.starts_with("x-ratelimit-");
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
