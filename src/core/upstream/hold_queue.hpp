#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>

#include "core/config/policy.hpp"
#include "core/upstream/breaker.hpp"
#include "core/upstream/pause.hpp"

namespace retry {

// A held request, as its queue sees it.
struct Ticket {
    using Position = std::multimap<Instant, Ticket *>::iterator;

    // What sending it to a server that fails would cost.
    enum class Stake : std::uint8_t { a_retry, its_last_retry, a_write };
    enum class State : std::uint8_t { unused, queued, probing, released, expired, refused };

    const Policy *policy;
    const Pause *pause = nullptr;
    Instant arrived;
    Instant first_failed;  // at a server; never if it hasn't
    Position position;
    Stake stake = Stake::a_retry;
    State state = State::unused;
};

// What one worker is asking of a route.
struct Load {
    std::uint64_t arrived = 0;
    std::uint64_t begun = 0;  // attempts, which this numbers
    std::uint64_t newest_ended = 0;

    void note_ending(std::uint64_t attempt) { newest_ended = std::max(newest_ended, attempt); }
    // One that a later one has overtaken, such as a long poll, is not in the upstream's queue.
    std::uint64_t under_way() const { return begun - std::min(newest_ended, begun); }
};

// The requests that one worker holds for one route, oldest first.
class HoldQueue {
public:
    bool empty() const { return tickets_.empty(); }

    // Throws std::bad_alloc.
    void add(Ticket &ticket);
    // The request's time is up, or it has ended.
    void expire(Ticket &ticket);

    // Wakes a probe if one is due, or those whose turn it is once the upstream is back. Returns the
    // time until it should be called again.
    Millis poll(Breaker &breaker, const retry_worker_t &worker, Load load,
                std::optional<Millis> usual_time, Instant now);

private:
    Ticket &oldest() const { return *tickets_.begin()->second; }
    void wake(Ticket &ticket, Ticket::State why, const retry_worker_t &worker);
    bool is_blocked(const Breaker &breaker, Instant now) const;
    void probe(Breaker &breaker, const retry_worker_t &worker, Instant now);
    std::uint64_t spare_capacity(Load load, Instant now) const;
    Millis release(const Breaker &breaker, const retry_worker_t &worker, std::uint64_t most,
                   Instant now);

    std::multimap<Instant, Ticket *> tickets_;
    Instant last_release_;  // never while no release is under way
    Instant last_released_arrival_;
    unsigned relapses_ = 0;
    bool is_saturated_ = false;

    // As they were when holding began.
    Instant since_;
    std::uint64_t arrived_before_ = 0;
    std::optional<Millis> usual_time_;
};

}  // namespace retry
