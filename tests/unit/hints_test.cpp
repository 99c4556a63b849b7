#include "core/request/hints.hpp"

#include <gtest/gtest.h>

#include "headers.hpp"
#include "stand_ins.hpp"
#include "untidy.hpp"

namespace retry::test {
namespace {

using std::to_string;

std::int64_t duration(std::string_view text) {
    return parse_duration(text).value_or(-1ms).count();
}

Hint hint(const HeaderMap &headers, unsigned status = 429) {
    return read_hint(facts_of(status, headers).reply, status, parse_date);
}

std::int64_t wait_for(const HeaderMap &headers, unsigned status = 429) {
    return hint(headers, status).wait.count();
}

TEST(Duration, IsReadAsGoPrintsItAndRoundedUp) {
    EXPECT_EQ(duration("0s"), 0);
    EXPECT_EQ(duration("20ms"), 20);
    EXPECT_EQ(duration("20.001ms"), 21);
    EXPECT_EQ(duration("1m30s"), 90'000);
    EXPECT_EQ(duration("2h0m7.66s"), 7'207'660);
    EXPECT_EQ(duration("1.5m"), 90'000);
    EXPECT_EQ(duration("1.000000001s"), 1001);
    EXPECT_EQ(duration("2.5"), 2500);
}

TEST(Duration, BelowAMillisecondIsOne) {
    for (const char *brief : {"500µs", "999.5us", "1ns"}) {
        EXPECT_EQ(duration(brief), 1) << brief;
    }
    EXPECT_EQ(duration("2500us"), 3);
    EXPECT_EQ(wait_for({{"x-ratelimit-reset-requests", "6m0s"},
                        {"x-ratelimit-reset-tokens", "600µs"},
                        {"x-ratelimit-remaining-tokens", "0"}}),
              1);
}

TEST(Duration, NonsenseIsNoDurationAndAHugeOneStaysHuge) {
    for (const char *wrong :
         {"", "s", ".s", "-1s", "1m30", "1d", "1.2.3s", "1e3s", "1,5s", "1ss"}) {
        EXPECT_EQ(duration(wrong), -1) << wrong;
    }
    for (const char *unit : {"", "ms", "s", "m", "h"}) {
        const Millis huge{duration(std::string{"18446744073709551617"} + unit)};
        EXPECT_TRUE(huge > 24h * 365 && huge <= forever) << unit;
    }
}

TEST(Duration, ReadsBackInAnyCaseAndSpacing) {
    Random random{1};
    for (int round = 0; round < 2000; ++round) {
        const auto ms = static_cast<std::int64_t>(1 + random() % (10ULL << random() % 25));
        std::string pattern;
        for (const auto &[count, unit] : {std::pair{ms / 3'600'000, "h"},
                                          {ms / 60'000 % 60, "m"},
                                          {ms / 1000 % 60, "s"},
                                          {ms % 1000, "ms"}}) {
            pattern += count == 0 ? "" : '~' + to_string(count) + '~' + unit + '~';
        }
        const std::string written = untidy(pattern, random);
        ASSERT_EQ(wait_for({{"x-ratelimit-reset-tokens", written}}), ms) << written;
    }
}

TEST(RateLimit, AResetIsSecondsOrAUnixTime) {
    for (const char *name : {"ratelimit-reset", "x-ratelimit-reset"}) {
        EXPECT_EQ(wait_for({{name, " 7 "}}), 7000);
        EXPECT_EQ(wait_for({{name, "0.25"}}), 250);
        EXPECT_EQ(wait_for({{name, "1700000010"}}), 10'000);
        EXPECT_EQ(wait_for({{name, "1700000010.5"}}), 10'500);
        EXPECT_EQ(wait_for({{name, "1700000010250"}}), 10'250);
        EXPECT_EQ(wait_for({{name, "1699999990"}}), 0);
        EXPECT_EQ(wait_for({{name, "-7"}}), 0);
        // The upstream's clock is a minute ahead.
        EXPECT_EQ(wait_for({{name, "1700000063"}, {"date", "Tue, 14 Nov 2023 22:14:20 GMT"}}),
                  3000);
        EXPECT_EQ(wait_for({{name, "7"}}, 503), 0);
    }
}

TEST(RateLimit, TheFirstReadableHeaderCounts) {
    const std::array names{"retry-after", "ratelimit-reset", "x-ratelimit-reset",
                           "x-ratelimit-reset-requests"};
    HeaderMap headers{{names[0], "3"}, {names[1], "1"}, {names[2], "4"}, {names[3], "2"}};
    const std::array waits{3000, 1000, 4000, 2000};
    for (std::size_t index = 0; index < names.size(); ++index) {
        EXPECT_EQ(wait_for(headers), waits[index]);
        headers[names[index]] = "soon";
    }
    EXPECT_FALSE(hint(headers));
}

TEST(RateLimit, OfTwoLimitsTheOneThatIsUsedUpCountsOrElseTheShorter) {
    const auto with_remaining = [](const char *requests, const char *tokens) {
        return wait_for({{"x-ratelimit-reset-requests", "1m30s"},
                         {"x-ratelimit-reset-tokens", "20ms"},
                         {"x-ratelimit-remaining-requests", requests},
                         {"x-ratelimit-remaining-tokens", tokens}});
    };
    EXPECT_EQ(with_remaining(" 0 ", "10"), 90'000);
    EXPECT_EQ(with_remaining("10", "0"), 20);
    EXPECT_EQ(with_remaining("0", "0"), 90'000);
    EXPECT_EQ(with_remaining("10", "10"), 20);
    EXPECT_EQ(with_remaining("", ""), 20);
}

TEST(Pushback, IsAWaitUnlessItIsNegativeOrUnreadable) {
    EXPECT_EQ(wait_for({{"grpc-retry-pushback-ms", " 250"}}, 200), 250);
    EXPECT_FALSE(hint({{"grpc-retry-pushback-ms", "0"}}, 200).declined);
    for (const char *refusal : {"-1", "", "soon", "250ms"}) {
        EXPECT_TRUE(hint({{"grpc-retry-pushback-ms", refusal}}, 200).declined) << refusal;
    }
}

}  // namespace
}  // namespace retry::test
