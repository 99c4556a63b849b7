#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/upstream/group.hpp"
#include "core/upstream/hedging.hpp"
#include "core/upstream/hold_queue.hpp"
#include "core/upstream/record.hpp"
#include "core/upstream/upstream.hpp"

namespace retry {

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
    Load &load() { return load_; }
    HedgeRecord &hedges() { return hedges_; }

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
    Load load_;
    HedgeRecord hedges_;
    Instant known_recovery_;
    std::atomic<Instant> benched_try_{never};
    std::atomic<Instant> fresh_lookup_{never};
    std::array<HoldQueue, 2> queues_;
};

}  // namespace retry
