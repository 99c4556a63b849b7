#include "core/upstream/hedging.hpp"

#include <algorithm>

namespace retry {
namespace {

constexpr double step_up = 0.1;
constexpr std::uint64_t first_samples = 32;
constexpr std::uint64_t most_losses = 32;

}  // namespace

std::optional<Millis> HedgeRecord::delay(const Hedging &hedging) const {
    if (hedging.after || samples_ == 0) {
        return hedging.after;
    }
    return Millis{static_cast<Millis::rep>(threshold_) + 1};
}

// Each slow reply raises the threshold a step, and each other lowers it by a small part of a step.
// It comes to rest where that part of the replies is slow.
void HedgeRecord::note_time(const Hedging &hedging, Millis took) {
    const auto time = static_cast<double>(took.count());
    // The rest of the hedges that "max" allows are for requests that stall.
    const double slow_share = hedging.per_10000_requests / 10'000.0 / 5;

    if (samples_ == 0) {
        threshold_ = 2 * time;
    } else if (time > threshold_) {
        threshold_ *= 1 + step_up;
    } else if (samples_ < first_samples) {
        // The first reply may have been a stalled one.
        threshold_ = std::min(threshold_, std::max(threshold_ / 2, 4 * time));
    } else {
        threshold_ *= 1 - step_up * std::min(slow_share, 0.2);
    }
    threshold_ = std::max(threshold_, 1.0);
    ++samples_;
}

bool HedgeRecord::claim_hedge(Instant now) {
    if (losses_ >= most_losses && now - last_hedge_ < 1s) {
        return false;
    }
    last_hedge_ = now;
    return true;
}

}  // namespace retry
