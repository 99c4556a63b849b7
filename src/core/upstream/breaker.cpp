#include "core/upstream/breaker.hpp"

namespace retry {

bool Breaker::stays_unreachable(const Policy &policy, Instant now) const {
    const Instant since = unreachable_since_;
    return is_troubled(now) && since != never && now - since >= policy.backoff.base;
}

bool Breaker::keeps_failing(const Policy &policy, Instant now) const {
    return policy.hold.mode == HoldMode::on && is_troubled(now) && was_healthy_ &&
           streak_ >= policy.hold.failures && now - streak_since_.load() >= policy.backoff.base;
}

bool Breaker::is_out(const Policy &policy, Instant now) const {
    const Instant since = failing_since_;
    return since != never && is_active(now) && now - since >= 3 * policy.longest_wait();
}

bool Breaker::has_only_failed_since(Instant time) const {
    return !is_calm() && streak_ > 0 && streak_since_.load() <= time;
}

// Locations may disagree on what is down, so only a recovery takes that back.
std::optional<Breaker::News> Breaker::claim_news(const Policy &policy, Instant now) {
    Told told = told_;
    Told truth = told;
    if (is_calm() || (told == Told::down && !is_unreachable(now) && streak_ == 0)) {
        truth = Told::up;
    } else if (policy.holds() && is_out(policy, now)) {
        truth = Told::out;
    } else if (policy.holds() && told == Told::up && is_down(policy, now)) {
        truth = Told::down;
    }
    if (truth == told || !told_.compare_exchange_strong(told, truth)) {
        return std::nullopt;
    }

    if (told == Told::up) {
        outage_since_ = failing_since_.load();
    } else if (truth == Told::up) {
        up_since_ = now;
    }
    const Change change = truth == Told::up     ? Change::up
                          : truth == Told::down ? Change::down
                                                : Change::out;
    return News{change, told == Told::up, now - outage_since_.load()};
}

void Breaker::note_failure(Failure failure, bool was_healthy, Instant now) {
    const bool begins_trouble = !is_troubled(now);
    last_failure_ = failure;
    if (begins_trouble) {
        unreachable_since_ = never;
        streak_ = 0;
        was_healthy_ = was_healthy;
        last_probe_ = now;
        failing_since_ = now;
    }
    note_waiters(now);
}

void Breaker::note_unreachable(Instant now) {
    Instant reachable = never;
    unreachable_since_.compare_exchange_strong(reachable, now);
}

void Breaker::note_failed_request(Instant now) {
    if (streak_ == 0) {
        streak_since_ = now;
    }
    ++streak_;
}

void Breaker::note_connection(Instant connecting_since, Instant now) {
    Instant since = unreachable_since_;
    if (since != never && connecting_since >= since &&
        unreachable_since_.compare_exchange_strong(since, never)) {
        // It has restarted, so its earlier replies say nothing.
        streak_ = 0;
        last_recovery_ = now;
    }
}

void Breaker::note_success(Instant connecting_since, Instant now) {
    note_connection(connecting_since, now);

    // A server that stops gracefully finishes old requests while it refuses new ones.
    if (unreachable_since_.load() == never) {
        failing_since_ = never;
    }
}

void Breaker::note_waiters(Instant until) {
    Instant before = watched_until_;
    while (before < until && !watched_until_.compare_exchange_weak(before, until)) {
    }
}

bool Breaker::claim_write_probe(Millis base, Instant now) {
    if (now - last_write_probe_.load() < 1s || !claim_probe(base, now)) {
        return false;
    }
    last_write_probe_ = now;
    return true;
}

}  // namespace retry
