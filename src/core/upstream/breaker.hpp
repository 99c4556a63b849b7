#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "core/config/policy.hpp"
#include "core/notice.hpp"

namespace retry {

// What all workers know of a route's trouble, in shared memory. It records what happened, and each
// location's policy draws its own conclusion. Nothing here is owned or locked, and trouble lapses
// unless it is renewed, so a worker can die between any two steps.
class Breaker {
public:
    // All that a healthy request reads.
    bool is_calm() const { return failing_since_.load(std::memory_order_relaxed) == never; }
    Instant last_recovery() const { return last_recovery_.load(std::memory_order_relaxed); }

    // The latest attempts reached no server.
    bool is_unreachable(Instant now) const {
        return is_troubled(now) && unreachable_since_.load() != never;
    }
    // Down, because that has lasted.
    bool stays_unreachable(const Policy &policy, Instant now) const;
    // Down for "retry_hold on", because it accepts and then fails.
    bool keeps_failing(const Policy &policy, Instant now) const;
    bool is_down(const Policy &policy, Instant now) const {
        return stays_unreachable(policy, now) || keeps_failing(policy, now);
    }
    // It has failed for too long to be restarting.
    bool is_out(const Policy &policy, Instant now) const;

    bool has_only_failed_since(Instant time) const;
    bool has_waiters(Instant now) const { return now < watched_until_.load(); }
    // If not, it holds nothing worth keeping.
    bool is_active(Instant now) const { return now - watched_until_.load() < memory; }
    Failure last_failure() const { return last_failure_; }

    Instant failing_since() const { return failing_since_; }
    // When it last came up after an outage.
    Instant up_since() const { return up_since_; }

    struct News {
        Change change;
        bool begins_outage;
        Millis lasted;  // the outage, so far
    };

    // Of those who ask after the state has changed, one is told.
    std::optional<News> claim_news(const Policy &policy, Instant now);

    // was_healthy: most recent requests before this one succeeded.
    void note_failure(Failure failure, bool was_healthy, Instant now);
    // After note_failure(), if no server accepted.
    void note_unreachable(Instant now);
    // After note_failure(), once for each request that reached a server.
    void note_failed_request(Instant now);
    void note_connection(Instant connecting_since, Instant now);
    void note_success(Instant connecting_since, Instant now);
    void note_waiters(Instant until);

    // Of the workers that ask, one wins in each interval.
    bool claim_probe(Millis base, Instant now) { return claim(last_probe_, base, now); }
    bool claim_write_probe(Millis base, Instant now);
    bool claim_retry_while_out(Instant now) { return claim(last_retry_while_out_, 1s, now); }
    // Where to go on among the benched servers.
    std::uint32_t take_turns(std::uint32_t count) { return turn_.fetch_add(count); }

private:
    // In the order in which an outage gets worse.
    enum class Told : std::uint8_t { up, down, out };

    static constexpr Millis memory = 10s;

    bool is_troubled(Instant now) const { return !is_calm() && is_active(now); }

    alignas(64) std::atomic<Instant> failing_since_;  // with no success; the rest needs it set
    std::atomic<Instant> last_recovery_;
    std::atomic<Instant> unreachable_since_;
    std::atomic<Instant> streak_since_;
    std::atomic<Instant> watched_until_;  // the last failure, or the end of the last wait
    std::atomic<Instant> last_probe_;
    std::atomic<Instant> last_write_probe_;
    std::atomic<Instant> last_retry_while_out_;
    std::atomic<Instant> outage_since_;
    std::atomic<Instant> up_since_;
    std::atomic<std::uint32_t> streak_;  // requests in a row that reached a server and failed
    std::atomic<std::uint32_t> turn_;
    std::atomic<Failure> last_failure_;
    std::atomic<bool> was_healthy_;
    std::atomic<Told> told_;
};

}  // namespace retry
