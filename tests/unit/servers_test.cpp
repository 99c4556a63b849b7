// Which server a request goes to, who is blamed, and what counts as a success.

#include "life.hpp"

namespace retry::test {
namespace {

using Visits = std::vector<std::size_t>;

Script first_server(const Ending &ending) {
    return [=](std::size_t server) { return server == 0 ? ending : reply(200); };
}

// Sends a request every 10 ms, and returns when each that met the first server did so.
std::vector<Millis> meetings(Cluster &cluster, Millis lasts, const Script &script,
                             const Request &request = {}) {
    std::vector<Millis> times;
    for (const Instant end = cluster.now + lasts; cluster.now < end; cluster.now += 10ms) {
        const Millis time = cluster.now - start;
        if (std::ranges::count(Life{cluster, request}.run(script).visits(), 0) > 0) {
            times.push_back(time);
        }
    }
    return times;
}

// Until the first server has just been avoided.
void sicken(Cluster &cluster) {
    for (int failures = 0; failures < 3; cluster.now += 50ms) {
        failures += Life{cluster}.run(first_server(reply(503))).visits().front() == 0 ? 1 : 0;
    }
}

TEST(Choice, ARetryGoesToUntriedServersAndThenStartsOver) {
    Cluster cluster{{.servers = 3}};
    const Visits visits = Life{cluster}.run(always(reply(503))).visits();
    ASSERT_EQ(visits.size(), 4);
    EXPECT_EQ(std::set(visits.begin(), visits.begin() + 3).size(), 3);
}

TEST(Choice, ABackupComesAfterTheOthers) {
    Cluster cluster{{.servers = 2, .backups = 1}};
    Life life{cluster};
    life.run([](std::size_t server) { return reply(server == 2 ? 200 : 503); });
    EXPECT_EQ(life.visits(), (Visits{0, 1, 2}));
}

TEST(Choice, SameKeepsRetriesOnTheServerThatWasReached) {
    Cluster cluster{{.directives = "retry_servers same", .servers = 3}};
    Life life{cluster};
    life.run([](std::size_t server) { return server == 0 ? refused : reply(503); });
    EXPECT_EQ(life.visits(), (Visits{0, 1, 1, 1, 1}));
}

TEST(Choice, AHintBindsItsServerUntilASecondGivesOne) {
    Cluster cluster{{.directives = "retry_backoff jitter=none", .servers = 3}};
    Life life{cluster};
    EXPECT_EQ(life.attempt(reply(503, {{"retry-after", "2"}})).delay, 100);
    EXPECT_EQ(life.attempt(reply(503, {{"retry-after", "2"}})).delay, 2001);
}

TEST(Choice, AServerThatGaveAHintIsNotAskedEarly) {
    Cluster cluster{{.servers = 2}};
    Life life{cluster};
    life.attempt(reply(503, {{"retry-after", "30"}}));
    EXPECT_EQ(life.run(always(reply(503))).visits(), (Visits{0, 1, 1, 1}));
}

TEST(Choice, BenchedServersAreTriedTenAtATime) {
    Cluster cluster{{.servers = 25}};
    Life life{cluster};
    while (is_connected(life.last)) {
        life.attempt(refused);
    }
    ASSERT_EQ(life.visits().size(), 25);

    for (life.wait(); is_connected(life.last);) {
        life.attempt(refused);
    }
    EXPECT_EQ(std::set(life.visits().begin() + 25, life.visits().end()).size(), 10);
    life.abandon(true);
}

TEST(Choice, FullServersAreNoOutage) {
    Cluster cluster{{.servers = 2, .max_conns = 1}};
    const Life first{cluster};
    const Life second{cluster};
    Life third{cluster};
    EXPECT_EQ(third.run(always(reply(200))).outcome(), "exhausted");
    EXPECT_EQ(third.progress().held_since, 0);
}

TEST(Choice, ASlowConnectionGivesWayOnlyToAHealthyUntriedServer) {
    Cluster cluster{{.servers = 2}};
    Life life{cluster};
    EXPECT_TRUE(life.gives_way());
    life.attempt(never_connected, 1s);
    EXPECT_FALSE(life.gives_way());

    Cluster unsteered{{.directives = "retry_servers untried", .servers = 2}};
    EXPECT_FALSE(Life{unsteered}.gives_way());
}

TEST(Pool, OnlyAWriteShunsAConnectionThatHasBeenIdleForLong) {
    Cluster cluster;
    EXPECT_TRUE(Life(cluster, {.pool = RETRY_POOLED_TOO_LONG}).is_pooled());
    EXPECT_TRUE(Life(cluster, {.method = "POST", .pool = RETRY_POOLED}).is_pooled());
    EXPECT_FALSE(Life(cluster, {.method = "POST", .pool = RETRY_POOLED_TOO_LONG}).is_pooled());
}

TEST(Pool, TheRetryAfterADeadConnectionUsesANewOne) {
    Cluster cluster;
    Life life{cluster, {.pool = RETRY_POOLED}};
    life.attempt(reset);
    life.wait();
    EXPECT_FALSE(life.is_pooled());
}

TEST(Blame, FollowsNginxButNotForTheModulesOwnLimit) {
    const auto blames = [](const Ending &ending, std::set<unsigned> next_upstream = {}) {
        Cluster cluster{{.servers = 2, .next_upstream = std::move(next_upstream)}};
        return Life{cluster}.attempt(ending).blames;
    };
    EXPECT_TRUE(blames(refused));
    EXPECT_TRUE(blames(reset));
    EXPECT_TRUE(blames(timed_out));
    EXPECT_TRUE(blames(reply(503), {503}));
    EXPECT_FALSE(blames(reply(503)));
    EXPECT_FALSE(blames({RETRY_TIMEOUT, 504, RETRY_SENT, true}));
}

TEST(Success, IsAnyReplyThatRetryWhenDoesNotList) {
    for (const unsigned status : {200, 304, 404, 429, 500}) {
        Cluster cluster;
        EXPECT_EQ(Life{cluster}.run(always(reply(status))).outcome(), "ok") << status;

        Life life{cluster};
        life.attempt(reply(503));
        EXPECT_EQ(life.attempt(reply(status)).action, RETRY_PASS);
        EXPECT_EQ(life.outcome(), "recovered") << status;
    }
}

TEST(Avoidance, DoublesFromOneSecondToThirty) {
    Cluster cluster{{.servers = 2}};
    sicken(cluster);
    Millis last = cluster.now - start;
    const std::vector<Millis> tests = meetings(cluster, 95s, first_server(reply(503)));

    const std::array expected{1s, 2s, 4s, 8s, 16s, 30s, 30s};
    ASSERT_EQ(tests.size(), expected.size());
    for (std::size_t index = 0; index < tests.size(); last = tests[index++]) {
        EXPECT_LT(abs(tests[index] - last - expected.at(index)), 200ms) << index;
    }
}

TEST(Avoidance, EndsWithOneSuccess) {
    Cluster cluster{{.servers = 2}};
    sicken(cluster);
    meetings(cluster, 1100ms, always(reply(200)));
    EXPECT_NEAR(meetings(cluster, 1s, always(reply(200))).size(), 50, 1);
}

TEST(Avoidance, IsSharedByWorkersAndSparesWrites) {
    Cluster cluster{{.servers = 2, .workers = 2}};
    sicken(cluster);
    const Request write{.method = "POST", .worker = 1};
    EXPECT_TRUE(meetings(cluster, 1700ms, always(reply(200)), write).empty());
    // With no read to do it, a write tests the server a second late.
    EXPECT_FALSE(meetings(cluster, 400ms, always(reply(200)), write).empty());
}

TEST(Avoidance, NeedsAnotherServerThatSucceeds) {
    Cluster cluster{{.servers = 2}};
    EXPECT_EQ(meetings(cluster, 2s, always(reply(503)), {.method = "POST"}).size(), 100);
}

TEST(Avoidance, YieldsWhenNoOtherServerIsLeft) {
    Cluster cluster{{.servers = 2}};
    sicken(cluster);
    Life life{cluster, {.method = "POST"}};
    life.run([](std::size_t server) { return server == 0 ? reply(200) : refused; });
    EXPECT_EQ(life.visits(), (Visits{1, 0}));
}

TEST(Avoidance, IsOffForUntriedAndForAForeignBalancer) {
    for (const Config &config : {Config{.directives = "retry_servers untried", .servers = 2},
                                 Config{.servers = 2, .balancer = RETRY_FOREIGN}}) {
        Cluster cluster{config};
        sicken(cluster);
        EXPECT_EQ(meetings(cluster, 500ms, always(reply(200))).size(), 25);
    }
}

TEST(Avoidance, CountsRepliesThatAreCut) {
    Cluster cluster{{.servers = 2}};
    int cut = 0;
    for (int count = 0; count < 20; ++count, cluster.now += 50ms) {
        Life life{cluster};
        life.attempt(reply(200));
        cut += life.server() == 0 ? 1 : 0;
        life.server() == 0 ? life.cut() : life.finish();
    }
    EXPECT_EQ(cut, 3);
}

TEST(Avoidance, CountsSilenceOnlyBeyondTenTimesTheUsual) {
    for (const Millis usual : {10ms, 1000ms}) {
        Cluster cluster{{.servers = 2}};
        for (int count = 0; count < 100; ++count) {
            Life{cluster}.attempt(reply(200), usual);
        }
        int unanswered = 0;
        for (int count = 0; count < 180; ++count, cluster.now += 10ms) {
            if (Life life{cluster}; life.server() == 0) {
                ++unanswered;
            } else if (count < 10 || usual == 10ms) {
                life.attempt(reply(200));
            }
        }
        EXPECT_NEAR(unanswered, usual == 10ms ? 50 : 90, 2);
    }
}

TEST(Avoidance, UnderHashNeedsAFailureThatAnotherServerMadeGood) {
    Cluster cluster{{.servers = 3, .balancer = RETRY_KEEPS_CLIENT}};
    for (int count = 0; count < 10; ++count) {
        Life{cluster}.run(always(reply(503)));
        Life{cluster, {.client = 1}}.run(always(reply(200)));
        ASSERT_EQ(Life{cluster}.server(), 0);
    }
    Life{cluster}.run(always(reply(200)));
    meetings(cluster, 2s, always(reply(200)));

    sicken(cluster);
    EXPECT_EQ(Life{cluster}.server(), 1);
}

TEST(Avoidance, SurvivesAReloadThatAddsRemovesAndReordersServers) {
    Cluster cluster{{.servers = 3}};
    sicken(cluster);
    cluster.reload([](Peers &peers) { peers = {peers[2], {.address = "new"}, peers[0]}; });

    std::set<std::size_t> used;
    for (int count = 0; count < 10; ++count) {
        used.insert(Life{cluster}.run(always(reply(200))).server());
    }
    EXPECT_EQ(used, (std::set<std::size_t>{0, 1}));
}

}  // namespace
}  // namespace retry::test
