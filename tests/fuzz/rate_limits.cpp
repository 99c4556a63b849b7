// Durations and the headers of rate limits, against the C library's numbers.

#include <string>

#include "../unit/headers.hpp"
#include "../unit/stand_ins.hpp"
#include "core/request/hints.hpp"
#include "input.hpp"

namespace retry::fuzz {
namespace {

Millis wait_for(const test::HeaderMap &headers, unsigned status = 429) {
    return read_hint(test::facts_of(status, headers).reply, status, test::parse_date).wait;
}

void check_duration(std::string_view written) {
    const auto read = parse_duration(written);
    if (!read) {
        return;
    }
    std::string plain{written};
    std::erase_if(plain, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    std::ranges::transform(plain, plain.begin(), to_lower);
    require(plain.empty() || parse_duration(plain) == read, "case and blanks change nothing");

    // Each number is rounded up to a thousandth of its unit, and then to a millisecond.
    long double exact = 0;
    long double rounding = 0;
    for (char *next = plain.data(); *next != '\0';) {
        const char *before = next;
        const long double number = std::strtold(before, &next);
        require(next != before, "each unit follows a number");
        const std::string_view rest = next;
        const std::string_view name = rest.substr(0, rest.find_first_of(".0123456789"));
        static const std::map<std::string_view, long double> units{
            {"h", 3.6e6}, {"m", 6e4},   {"s", 1e3},   {"", 1e3},
            {"ms", 1},    {"µs", 1e-3}, {"us", 1e-3}, {"ns", 1e-6}};
        const long double unit = units.at(name);
        exact += number * unit;
        rounding += unit / 1000 + 1;
        next += name.size();
    }
    const auto ms = static_cast<long double>(read->count());
    require(ms >= std::min(exact, 1e9L) - 1e-3, "no server is asked early");
    require(ms <= exact + rounding && *read <= forever, "nor late");
}

void check_reset(std::uint64_t number) {
    const auto seconds = static_cast<std::int64_t>(number % 100'000'000);
    for (const std::int64_t value :
         {seconds, 1'700'000'000 + seconds, (1'700'000'000 + seconds) * 1000}) {
        require(wait_for({{"x-ratelimit-reset", std::to_string(value)}}) == seconds * 1s,
                "the three forms of a reset agree");
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
    Input in{data, size};
    test::HeaderMap headers;
    test::HeaderMap untidy;
    for (const char *name : {"x-ratelimit-reset-requests", "x-ratelimit-reset-tokens",
                             "x-ratelimit-remaining-requests", "x-ratelimit-remaining-tokens",
                             "x-ratelimit-reset", "ratelimit-reset"}) {
        const std::string_view value = in.field();
        check_duration(value);
        headers[name] = value;
        std::string &loud = untidy[name] = ' ' + std::string{value} + '\t';
        std::ranges::transform(loud, loud.begin(), to_upper);
    }

    const Millis wait = wait_for(headers);
    require(wait >= 0ms && wait <= forever, "a wait is in range");
    require(wait_for(untidy) == wait, "case and blanks around a value change nothing");
    require(wait_for(headers, 503) == 0ms, "only a 429 has a rate limit");
    check_reset(in.number());
    return 0;
}

}  // namespace retry::fuzz
