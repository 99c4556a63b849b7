#include "core/upstream/server_health.hpp"

#include <algorithm>

namespace retry {
namespace {

constexpr Millis shortest_avoidance = 1s;
constexpr Millis longest_avoidance = 30s;

// A write tests a server only if no replayable request has come for this long.
constexpr Millis wait_for_replayable = 1s;

}  // namespace

bool ServerHealth::note(Failures failures, const Record &all, Millis base, Instant now) {
    if (is_calm()) {
        failing_since_ = failures.since;
        next_test_ = never;
    }
    cuts_replies_ = failures.cut;
    failures_ = std::min<std::uint32_t>(failures_ + failures.count, 1000);

    // If nothing else succeeds, or all fail now and then, the trouble is not this server's.
    const Instant since = failing_since_;
    Instant not_avoided = never;
    if (failures_ < 3 + all.stray_failures() || now - since < base || all.last_success() <= since ||
        !next_test_.compare_exchange_strong(not_avoided, now + shortest_avoidance)) {
        return false;
    }
    avoidance_ = shortest_avoidance;
    last_change_ = now;
    return true;
}

std::optional<Millis> ServerHealth::note_success(Instant now) {
    failures_ = 0;
    if (next_test_.exchange(never) == never) {
        return std::nullopt;
    }
    return now - last_change_.exchange(now);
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

}  // namespace retry
