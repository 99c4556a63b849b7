#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/upstream/group.hpp"
#include "core/upstream/hold_queue.hpp"
#include "core/upstream/upstream.hpp"

namespace retry {

// How one worker's recent requests on a route have fared.
class Record {
public:
    void note_success(Millis took, Instant now) {
        note(false);
        last_success_ = now;
        sixteen_times_usual_ += took - sixteen_times_usual_ / 16;
    }
    void note_failure() { note(true); }

    // Of the last 64, and true if there are none.
    bool is_mostly_good() const { return 2 * std::popcount(failed_) <= std::popcount(known_); }
    Instant last_success() const { return last_success_; }
    // To a reply's header.
    Millis usual_time() const { return sixteen_times_usual_ / 16; }

private:
    void note(bool failed) {
        failed_ = failed_ << 1 | (failed ? 1 : 0);
        known_ = known_ << 1 | 1;
    }

    std::uint64_t failed_ = 0;
    std::uint64_t known_ = 0;
    Instant last_success_;
    Millis sixteen_times_usual_{};
};

// One upstream's traffic to one group or run-time host, as one worker sees it. It is what can be
// down, and what requests are held for.
class Route {
public:
    // For a run-time host.
    Route() = default;
    Route(Upstream &upstream, Group &group) : upstream_(&upstream), group_(&group) {}

    void bind(Breaker &breaker) { breaker_ = &breaker; }

    // Null for a run-time host.
    Upstream *upstream() const { return upstream_; }
    Group *group() const { return group_; }
    retry_balancer_t balancer() const { return group_ ? group_->balancer() : RETRY_SPREADS; }

    Breaker &breaker() const { return *breaker_; }
    Record &record() { return record_; }

    // Requests that wait for a connection are released before those that wait for a success.
    HoldQueue &queue(const Policy &policy) { return queues_[policy.hold.mode == HoldMode::on]; }
    std::array<HoldQueue, 2> &queues() { return queues_; }

    // True once after each recovery. Each worker benches servers for itself.
    bool learns_of_recovery() {
        const Instant latest = breaker_->last_recovery();
        return std::exchange(known_recovery_, latest) != latest;
    }

    bool claim_benched_servers(Millis base, Instant now) { return claim(benched_try_, base, now); }
    bool claim_fresh_lookup(Instant now) { return claim(fresh_lookup_, 1s, now); }

private:
    Breaker *breaker_ = nullptr;
    Upstream *upstream_ = nullptr;
    Group *group_ = nullptr;
    Record record_;
    Instant known_recovery_;
    std::atomic<Instant> benched_try_{never};
    std::atomic<Instant> fresh_lookup_{never};
    std::array<HoldQueue, 2> queues_;
};

}  // namespace retry
