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
    void note_race(bool hedge_won) { losses_ = hedge_won ? 0 : losses_ + 1; }

    // While hedges keep losing, one a second finds out whether that is still so.
    bool claim_hedge(Instant now);

private:
    double threshold_ = 0;
    std::uint64_t samples_ = 0;
    std::uint64_t losses_ = 0;  // in a row
    Instant last_hedge_;
};

}  // namespace retry
