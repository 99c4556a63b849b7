#include "core/gateway.hpp"
#include "support.hpp"

namespace retry::test {
namespace {

class BudgetTest : public testing::Test {
protected:
    void deposit(int count, Instant now) {
        for (int request = 0; request < count; ++request) {
            budget_->note_request(now, [&] { return requests_; });
            ++requests_;
        }
    }

    int spend_all(BudgetRate rate, Instant now) {
        int retries = 0;
        while (budget_->take(rate, requests_, now) != Token::none) {
            ++retries;
        }
        return retries;
    }

    Zeroed<Budget> budget_;
    std::uint64_t requests_ = 0;
};

TEST_F(BudgetTest, StartsWithTenSecondsOfTheMinimumEvenJustAfterBoot) {
    EXPECT_EQ(spend_all({2000, 3}, Instant{1ms}), 30);
    EXPECT_EQ(spend_all({2000, 3}, Instant{1001ms}), 3);
}

TEST_F(BudgetTest, LosesNoSmallDeposit) {
    int retries = 0;
    for (int request = 0; request < 30000; ++request) {
        deposit(1, start);
        retries += spend_all({3, 0}, start);
    }
    EXPECT_EQ(retries, 9);
}

TEST_F(BudgetTest, KeepsOnlyTheLastTenSecondsOfIncome) {
    for (int second = 0; second < 60; ++second) {
        deposit(100, start + 1s * second);
    }
    EXPECT_EQ(spend_all({}, start + 59s), 10 * (20 + 10));
    deposit(100, start + 60s);
    EXPECT_EQ(spend_all({}, start + 1h), 10 * 10);
}

TEST_F(BudgetTest, ASuccessGivesItsRetryBack) {
    deposit(5, start);
    const BudgetRate rate{2000, 0};
    for (int round = 0; round < 100; ++round) {
        const Token token = budget_->take(rate, requests_, start);
        ASSERT_EQ(token, Token::requests);
        budget_->give_back(rate, token);
    }
    EXPECT_EQ(spend_all(rate, start), 1);
}

TEST_F(BudgetTest, ALowerRateAfterAReloadStillEarns) {
    deposit(1000, start);
    spend_all({10000, 1000}, start);
    deposit(100, start + 1s);
    EXPECT_EQ(spend_all({1000, 1}, start + 1s), 10 + 1);
}

TEST(Registry, ANameKeepsItsSlotAndAFreedSlotWaitsForOldWorkers) {
    Registry first;
    first.place("a");
    first.place("b");

    Registry second = first.successor(1);
    EXPECT_EQ(second.place("c").index, 2);
    EXPECT_EQ(second.place("b").index, 1);

    EXPECT_EQ(second.successor(1).place("d").index, 3);

    const Registry::Place reused = second.successor(2).place("d");
    EXPECT_EQ(reused.index, 0);
    EXPECT_TRUE(reused.reused);
}

TEST(Gateway, CountsSurviveReloadsButNotInAnotherNamesSlot) {
    const Zeroed<Common> common;
    const Zeroed<Chunk> chunk;
    std::deque<Gateway> configurations(1);
    const auto load = [&](std::initializer_list<std::string_view> names) -> Gateway & {
        const std::array<std::size_t, 1> running{0};
        Gateway &gateway = configurations.back().upstreams().empty()
                               ? configurations.back()
                               : configurations.emplace_back(configurations.back(), running);
        for (const std::string_view name : names) {
            gateway.upstream(name);
        }
        gateway.add_zone(&*common);
        gateway.add_zone(&*chunk);
        gateway.attach(0, getpid(), {}, 1);
        for (const std::string_view name : names) {
            gateway.upstream(name).count_outcome(Outcome::ok);
        }
        return gateway;
    };

    for (int reload = 0; reload < 1000; ++reload) {
        const std::string passing = fmt::format("passing{}", reload);
        Gateway &gateway = load({passing, "lasting"});
        ASSERT_EQ(gateway.zones_needed(), 2);
        ASSERT_EQ(gateway.upstream("lasting").ok().total(), reload + 1);
        ASSERT_EQ(gateway.upstream(passing).ok().total(), 1);
    }
}

}  // namespace
}  // namespace retry::test
