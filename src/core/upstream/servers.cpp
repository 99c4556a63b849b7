#include "core/upstream/servers.hpp"

#include <algorithm>
#include <utility>

namespace retry {
namespace {

constexpr Millis shortest_avoidance = 1s;
constexpr Millis longest_avoidance = 30s;

// A write tests a server only if no replayable request has come for this long.
constexpr Millis wait_for_replayable = 1s;

}  // namespace

void ServerHealth::note(Failures failures, Millis base, Instant other_success, Instant now) {
    if (is_calm()) {
        failing_since_ = failures.since;
        next_test_ = never;
    }
    cuts_replies_ = failures.cut;
    failures_ = std::min<std::uint32_t>(failures_ + failures.count, 1000);

    // If nothing else succeeds, the trouble is not this server's.
    const Instant since = failing_since_;
    if (is_suspect() && !is_avoided() && now - since >= base && other_success > since) {
        avoidance_ = shortest_avoidance;
        next_test_ = now + shortest_avoidance;
    }
}

bool ServerHealth::claim_test(bool replayable, Instant now) {
    Instant due = next_test_;
    const Millis avoidance = std::min(2 * avoidance_.load(), longest_avoidance);
    if (now < due + (replayable ? 0ms : wait_for_replayable) ||
        !next_test_.compare_exchange_strong(due, now + avoidance)) {
        return false;
    }
    avoidance_ = avoidance;
    return true;
}

ServerHealth::Failures Server::take_unanswered() {
    return {std::exchange(unanswered_, 0), silent_since_, false};
}

}  // namespace retry
