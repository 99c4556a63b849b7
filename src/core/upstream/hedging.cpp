#include "core/upstream/hedging.hpp"

#include <algorithm>

namespace retry {
namespace {

constexpr double step_up = 0.1;
constexpr std::uint64_t first_samples = 32;

// In milliseconds
constexpr double price = 50;
constexpr double reward = 1'000;
constexpr double most_credit = 10'000;
constexpr double income_kept = 5'000;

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

bool HedgeRecord::may_hedge(const Hedging &hedging, Instant now) {
    const double share = hedging.per_10000_requests / 10'000.0;
    const double passed =
        credited_ == never ? income_kept : static_cast<double>((now - credited_).count());

    credit_ = std::max(credit_, std::min(credit_ + share * passed, share * income_kept));
    credited_ = now;
    return credit_ > 0;
}

void HedgeRecord::note_hedge() {
    credit_ -= price;
}

void HedgeRecord::note_win() {
    credit_ = std::min(credit_ + reward, most_credit);
}

void HedgeRecord::note_loss(Millis ran) {
    credit_ = std::max(credit_ - static_cast<double>(ran.count()), -most_credit);
}

}  // namespace retry
