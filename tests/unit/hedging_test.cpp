#include "life.hpp"

namespace retry::test {
namespace {

constexpr std::string_view hedges_won = R"(gateway_retry_hedges_won_total{upstream="api"})";

// One request, whose attempts would succeed after these times. Returns whether it was hedged.
bool race(Cluster &cluster, Millis first, Millis second = 10ms, Request request = {}) {
    const Instant began = cluster.now;
    Life life{cluster, std::move(request)};
    const Millis delay = life.hedge_after();

    bool is_hedged = false;
    if (delay >= 0ms && delay < first) {
        cluster.now += delay;
        is_hedged = life.hedge().action == RETRY_HEDGE;
    }
    const bool hedge_wins = is_hedged && delay + second < first;
    if (is_hedged && !hedge_wins) {
        life.swap();
    }
    cluster.now = began + (hedge_wins ? delay + second : first);
    EXPECT_EQ(life.end(reply(200)).action, RETRY_PASS);
    life.finish();
    return is_hedged;
}

int hedges_among(Cluster &cluster, int requests, Millis first, Millis second = 10ms) {
    int hedges = 0;
    for (int count = 0; count < requests; ++count) {
        hedges += race(cluster, first, second) ? 1 : 0;
    }
    return hedges;
}

Millis delay_of(Cluster &cluster) {
    Life life{cluster};
    life.abandon(true);
    return life.hedge_after();
}

TEST(Hedging, IsOffByDefault) {
    Cluster cluster;
    hedges_among(cluster, 100, 10ms);
    EXPECT_LT(delay_of(cluster), 0ms);
}

TEST(Hedging, GoesToAnotherServerAfterTheGivenDelayAndIsCounted) {
    Cluster cluster{{.directives = "retry_hedge on after=50ms max=100%", .servers = 2}};
    Life life{cluster};
    EXPECT_EQ(life.hedge_after(), 50ms);

    cluster.now += 50ms;
    ASSERT_EQ(life.hedge().action, RETRY_HEDGE);
    EXPECT_EQ(life.visits(), (std::vector<std::size_t>{0, 1}));
    EXPECT_EQ(life.progress().attempt, 2);
    EXPECT_LT(life.hedge_after(), 0ms) << "a hedge is not hedged";

    EXPECT_EQ(life.attempt(reply(200), 10ms).action, RETRY_PASS);
    life.finish();
    EXPECT_EQ(cluster.metric(hedges_won), 1);
    EXPECT_EQ(delay_of(cluster), 50ms);
}

TEST(Hedging, IfTheHedgeFailsTheFirstAttemptGoesOn) {
    Cluster cluster{{.directives = "retry_hedge on after=50ms max=100%", .servers = 2}};
    Life life{cluster};
    cluster.now += 50ms;
    ASSERT_EQ(life.hedge().action, RETRY_HEDGE);

    EXPECT_EQ(life.end(reply(503)).action, RETRY_DROP);
    EXPECT_EQ(life.end(reply(200)).action, RETRY_PASS);
    life.finish();
    EXPECT_EQ(cluster.metric(hedges_won), 0);
}

TEST(Hedging, AWriteNeedsBothWritesAndTheOperatorsWord) {
    for (const bool writes : {false, true}) {
        for (const bool idempotent : {false, true}) {
            Cluster cluster{{.directives = std::string{"retry_hedge on after=50ms max=100%"} +
                                           (writes ? " writes" : "")}};
            EXPECT_EQ(race(cluster, 1s, 10ms, {.method = "POST", .idempotent = idempotent}),
                      writes && idempotent);
        }
    }
}

TEST(Hedging, NeedsARetryAndNoPause) {
    Cluster without{{.directives = "retry_hedge on after=50ms max=100%; retry_max 0"}};
    EXPECT_FALSE(race(without, 1s));

    Cluster cluster{{.directives = "retry_hedge on after=50ms max=100%"}};
    Life life{cluster};
    const Post pause{cluster, true, {"upstream=api"}};
    cluster.now += 50ms;
    EXPECT_EQ(life.hedge().action, RETRY_PROCEED);
}

TEST(HedgeDelay, SettlesAmongTheSlowestRepliesAndFollowsAChange) {
    Cluster cluster{{.directives = "retry_hedge on", .servers = 2}};
    EXPECT_LT(delay_of(cluster), 0ms) << "nothing has been timed";

    Random random{1};
    for (const Millis unit : {1ms, 4ms, 1ms}) {
        const auto time = [&] { return between(unit * 20, unit * 120, random); };
        for (int count = 0; count < 2500; ++count) {
            const Millis first = time();
            race(cluster, first, time());
        }
        // From the 90th percentile to a little past the slowest.
        const Millis delay = delay_of(cluster);
        EXPECT_GE(delay.count(), (unit * 110).count());
        EXPECT_LE(delay.count(), (unit * 140).count());
    }
}

TEST(HedgeDelay, IsNotMisledByStalls) {
    Cluster cluster{{.directives = "retry_hedge on", .servers = 2}};
    race(cluster, 5s);
    for (int round = 0; round < 20; ++round) {
        hedges_among(cluster, 49, 10ms);
        const Instant began = cluster.now;
        ASSERT_TRUE(race(cluster, 5s)) << "round " << round;
        ASSERT_LE((cluster.now - began).count(), 60);
    }
}

TEST(HedgeBudget, IsTheGivenShareOfAllWorkersRequests) {
    for (const auto &[max, expected] : {std::pair{"", 50}, {" max=1%", 10}, {" max=20%", 200}}) {
        Cluster cluster{{.directives = std::string{"retry_hedge on after=5ms"} + max,
                         .servers = 2,
                         .workers = 2}};
        int hedges = 0;
        for (std::size_t count = 0; count < 1000; ++count) {
            hedges += race(cluster, 20ms, 1ms, {.worker = count % 2}) ? 1 : 0;
        }
        EXPECT_EQ(hedges, expected);
        EXPECT_EQ(cluster.metric(hedges_won), expected);
    }
}

TEST(HedgeBudget, IsNotSavedUpForLong) {
    Cluster cluster{{.directives = "retry_hedge on after=5ms", .servers = 2}};
    EXPECT_EQ(hedges_among(cluster, 1000, 1ms), 0);
    cluster.now += 1min;
    EXPECT_EQ(hedges_among(cluster, 100, 20ms, 1ms), 5);
}

TEST(HedgeBudget, HedgesThatLoseBecomeRareUntilOneWins) {
    Cluster cluster{{.directives = "retry_hedge on after=5ms max=50%", .servers = 2}};
    // The share alone would allow 1000, and then 100.
    EXPECT_LE(hedges_among(cluster, 2000, 20ms, 1s), 400);
    hedges_among(cluster, 1000, 20ms, 1ms);
    EXPECT_GE(hedges_among(cluster, 200, 20ms, 1ms), 100);
}

}  // namespace
}  // namespace retry::test
