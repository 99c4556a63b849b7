#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "core/time.hpp"

namespace retry {

// How one worker's recent requests on a route have fared. Each word of bits covers the last 64.
class Record {
public:
    void note_success(Millis took, Instant now) {
        note(false);
        sixteen_times_usual_ += last_success_ == never ? 16 * took : took - usual_time();
        longest_ = std::max(took, longest_ * 63 / 64);
        last_success_ = now;
    }
    void note_failure() { note(true); }
    // One of several servers has answered. If its attempt before had failed, it was not sick.
    void note_answer(bool after_failure) { mended_ = mended_ << 1 | (after_failure ? 1 : 0); }

    // Also true if there have been no requests.
    bool is_mostly_good() const { return 2 * std::popcount(failed_) <= std::popcount(known_); }
    // Broken URLs and shed load make every server fail now and then.
    unsigned stray_failures() const { return static_cast<unsigned>(std::popcount(mended_)); }
    Instant last_success() const { return last_success_; }
    // Both to a reply's header.
    Millis usual_time() const { return sixteen_times_usual_ / 16; }
    Millis longest_time() const { return longest_; }

private:
    void note(bool failed) {
        failed_ = failed_ << 1 | (failed ? 1 : 0);
        known_ = known_ << 1 | 1;
    }

    std::uint64_t failed_ = 0;
    std::uint64_t known_ = 0;
    std::uint64_t mended_ = 0;
    Instant last_success_;
    Millis sixteen_times_usual_{};
    Millis longest_{};
};

}  // namespace retry
