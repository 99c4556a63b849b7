// Hints, dates and traceparent, against the C library and the W3C grammar.

#include <regex.h>

#include <array>
#include <ctime>
#include <map>
#include <string>

#include "../unit/stand_ins.hpp"
#include "core/request/hints.hpp"
#include "core/request/http_date.hpp"
#include "core/request/trace_id.hpp"
#include "core/text.hpp"
#include "input.hpp"

namespace retry::fuzz {
namespace {

constexpr WallTime now{1'700'000'000s};

using Headers = std::map<std::string_view, std::string_view>;

void check_hint(Input &in) {
    Headers headers;
    for (const char *name : {"retry-after", "retry-after-ms", "date", "x-should-retry",
                             "ratelimit-reset", "x-ratelimit-reset-tokens"}) {
        headers[name] = in.field();
    }
    const auto find = [](void *all, retry_text_t name) {
        const std::string_view value = (*static_cast<Headers *>(all))[view(name)];
        return value.empty() ? retry_text_t{} : text(value);
    };
    const Millis wait =
        read_hint({find, &headers, -1, now.time_since_epoch().count()}, 429, test::parse_date).wait;
    require(wait >= 0ms && wait <= forever, "a wait is in range");

    const std::string seconds{headers["retry-after"]};
    if (!seconds.empty() && headers["retry-after-ms"].empty() &&
        std::all_of(seconds.begin(), seconds.end(), is_digit)) {
        const long double exact = std::strtold(seconds.c_str(), nullptr) * 1000;
        require(wait.count() == std::min<long double>(exact, forever.count()),
                "seconds are read exactly, and never wrap");
    }
}

void check_keep_alive(std::string_view header) {
    const Millis patience = pooled_patience(header, false);
    require(patience >= 0ms && patience <= forever, "a pooled connection's patience is in range");
}

void check_dates(Input &in) {
    // From 1975 to 2066, where a year of two digits is unambiguous.
    const auto time = static_cast<std::time_t>(160'000'000 + in.number() % 2'900'000'000);
    for (const char *format :
         {"%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %e %T %Y", "%FT%TZ"}) {
        std::array<char, 64> date{};
        std::strftime(date.data(), date.size(), format, std::gmtime(&time));
        require(
            parse_http_date(date.data(), test::parse_date) == WallTime{std::chrono::seconds{time}},
            "a date reads back as it was written");
    }
}

bool is_valid_traceparent(const std::string &header) {
    static const regex_t grammar = [] {
        regex_t compiled;
        regcomp(&compiled, "^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-|$)",
                REG_EXTENDED | REG_NOSUB);
        return compiled;
    }();
    std::string printable = header;
    std::replace(printable.begin(), printable.end(), '\0', '?');
    return regexec(&grammar, printable.c_str(), 0, nullptr, 0) == 0 && !header.starts_with("ff") &&
           (header.size() == 55 || !header.starts_with("00")) &&
           header.substr(3, 32) != std::string(32, '0') &&
           header.substr(36, 16) != std::string(16, '0');
}

void check_trace_id(Input &in) {
    const std::string_view traceparent = in.rest();
    const std::string trimmed{trim(traceparent)};
    require(trace_id_from_headers(traceparent, "fallback") ==
                (is_valid_traceparent(trimmed) ? trimmed.substr(3, 32) : "fallback"),
            "exactly the valid traceparents give their id");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
    Input in{data, size};
    check_keep_alive({reinterpret_cast<const char *>(data), size});
    check_hint(in);
    check_dates(in);
    check_trace_id(in);
    return 0;
}

}  // namespace retry::fuzz
