#pragma once

#include <cstdint>

#include "core/upstream/allowance.hpp"

namespace retry {

// On what terms an attempt is made.
enum class Pass : std::uint8_t {
    undecided,
    held,  // the hold queue is going to say
    ordinary,
    probe,  // it finds out for all whether the upstream is back
    last    // its upstream is down, and the request gives up on the result
};

// An attempt's part in hedging.
enum class Hedge : std::uint8_t {
    none,
    armed,   // it may be hedged, and its time sets the delay for others
    hedged,  // it has got a rival
    itself   // it is the hedge
};

// retry_try_timeout's, which stops while the request waits for its client's body.
class AttemptClock {
public:
    // Returns the time left; forever while it is stopped.
    Millis move(retry_clock_t change, Millis limit, Instant now) {
        if (change == RETRY_CLOCK_READ) {
            change = running_since_ == never ? RETRY_CLOCK_PAUSE : RETRY_CLOCK_RUN;
        }
        if (change == RETRY_CLOCK_RESTART) {
            used_ = 0ms;
        } else if (running_since_ != never) {
            used_ += now - running_since_;
        }
        running_since_ = change == RETRY_CLOCK_PAUSE ? never : now;
        return change == RETRY_CLOCK_PAUSE ? forever : limit - used_;
    }

private:
    Instant running_since_;
    Millis used_{};
};

// One attempt, from the wait before it to its ending. The next one replaces it whole.
struct Attempt {
    Pass pass = Pass::undecided;
    Hedge hedge = Hedge::none;
    // A retry that is yet to begin, and so to be counted.
    bool is_pending_retry = false;
    // It must not go back to a server that the request has tried.
    bool untried_only = false;
    Payment payment;
    Millis delay{};  // with the time that it was held
    Instant connecting_since;
    AttemptClock clock;
};

}  // namespace retry
