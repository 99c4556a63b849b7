#pragma once

#include <cstdint>
#include <map>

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
    Millis poll(Breaker &breaker, const retry_worker_t &worker, Instant now);

private:
    Ticket &oldest() const { return *tickets_.begin()->second; }
    void wake(Ticket &ticket, Ticket::State why, const retry_worker_t &worker);
    bool is_blocked(const Breaker &breaker, Instant now) const;
    void probe(Breaker &breaker, const retry_worker_t &worker, Instant now);
    Millis release(const Breaker &breaker, const retry_worker_t &worker, Instant now);

    std::multimap<Instant, Ticket *> tickets_;
    Instant last_release_;  // never while no release is under way
    Instant last_released_arrival_;
    unsigned relapses_ = 0;
};

}  // namespace retry
