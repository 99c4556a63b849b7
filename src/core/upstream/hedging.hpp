#pragma once

#include <cstdint>
#include <optional>

#include "core/config/policy.hpp"

namespace retry {

// What one worker has learned about hedging on one route.
class HedgeRecord {
public:
    // Nothing until a reply has been timed.
    std::optional<Millis> delay(const Hedging &hedging) const;

    // Moves the delay toward the time that only the slowest replies take.
    void note_time(const Hedging &hedging, Millis took);

    // Hedges may waste only so much of the upstream's time: "max" of the time that passes, and more
    // for each that wins. A URL that is always slow, or a queue, is then rarely hedged.
    bool may_hedge(const Hedging &hedging, Instant now);
    void note_hedge();
    void note_win();
    void note_loss(Millis ran);

private:
    double threshold_ = 0;
    std::uint64_t samples_ = 0;
    double credit_ = 0;  // in milliseconds
    Instant credited_;
};

}  // namespace retry
