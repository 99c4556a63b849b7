#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "core/upstream/record.hpp"

namespace retry {

// What all workers know of one server, in shared memory. A healthy request only reads it.
class ServerHealth {
public:
    bool is_calm() const { return failures_.load(std::memory_order_relaxed) == 0; }
    // It keeps failing. That may be no fault of its own.
    bool is_suspect() const { return failures_ >= 3; }
    bool is_avoided() const { return !is_calm() && next_test_.load() != never; }
    // Its replies begin well, so only a whole one shows that it works.
    bool cuts_replies() const { return cuts_replies_; }

    // When it was last avoided or restored.
    Instant last_change() const { return last_change_; }

    struct Failures {
        std::uint32_t count;
        Instant since;
        bool cut;
    };

    // Returns whether that makes it avoided. all tells how its group has fared.
    bool note(Failures failures, const Record &all, Millis base, Instant now);
    // Returns for how long it was avoided, if it was.
    std::optional<Millis> note_success(Instant now);

    // Whether this request is the one to test an avoided server. Each test that does not succeed
    // doubles the time to the next.
    bool claim_test(bool replayable, Instant now);

private:
    std::atomic<std::uint32_t> failures_;  // in a row; the rest needs it above 0
    std::atomic<bool> cuts_replies_;
    std::atomic<Instant> failing_since_;
    std::atomic<Instant> next_test_;
    std::atomic<Millis> avoidance_;
    std::atomic<Instant> last_change_;
};

}  // namespace retry
