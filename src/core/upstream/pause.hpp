#pragma once

#include <atomic>
#include <optional>

#include "core/time.hpp"

namespace retry {

// An announced restart of an upstream or a server, in shared memory. It has no owner, and ends by
// itself.
class Pause {
public:
    // All that a healthy request reads. It stays set until somebody notices that the time is up.
    bool is_set() const { return is_set_.load(std::memory_order_relaxed); }
    bool is_on(Instant now) const { return is_set() && now < until_.load(); }

    // Of the last pause, even when it is over.
    Instant since() const { return since_; }
    Instant until() const { return until_; }

    // A pause that is on gets a new end. Returns whether it was off.
    bool begin(Millis length, Instant now) {
        const bool was_off = !is_on(now);
        if (was_off) {
            since_ = now;
        }
        until_ = now + length;
        is_set_ = true;
        return was_off;
    }

    void end(Instant now) {
        if (is_on(now)) {
            until_ = now;
        }
    }

    // Once it is over, one of those who ask is told how long it lasted.
    std::optional<Millis> claim_end(Instant now) {
        if (!is_set() || is_on(now) || !is_set_.exchange(false)) {
            return std::nullopt;
        }
        return until() - since();
    }

private:
    std::atomic<bool> is_set_;
    std::atomic<Instant> since_;
    std::atomic<Instant> until_;
};

}  // namespace retry
