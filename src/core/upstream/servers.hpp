#pragma once

#include <atomic>
#include <cstdint>

#include "core/time.hpp"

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

    struct Failures {
        std::uint32_t count;
        Instant since;
        bool cut;
    };

    // other_success is the last success of any server.
    void note(Failures failures, Millis base, Instant other_success, Instant now);
    void note_success() { failures_ = 0; }

    // Whether this request is the one to test an avoided server. Each test that does not succeed
    // doubles the time to the next.
    bool claim_test(bool replayable, Instant now);

private:
    std::atomic<std::uint32_t> failures_;  // in a row; the rest needs it above 0
    std::atomic<bool> cuts_replies_;
    std::atomic<Instant> failing_since_;
    std::atomic<Instant> next_test_;
    std::atomic<Millis> avoidance_;
};

// One server, as one worker sees it.
class Server {
public:
    void bind(ServerHealth &health) { health_ = &health; }
    ServerHealth &health() const { return *health_; }

    void note_request(Instant now) {
        if (unanswered_++ == 0) {
            silent_since_ = now;
        }
    }
    void note_answer() { unanswered_ = 0; }
    // A request has ended without an answer.
    void forget_request() { unanswered_ -= unanswered_ > 0 ? 1 : 0; }

    // For how long requests have been under way with no answer to any.
    Millis silence(Instant now) const { return unanswered_ == 0 ? 0ms : now - silent_since_; }
    // Makes failures of those requests.
    ServerHealth::Failures take_unanswered();

private:
    ServerHealth *health_ = nullptr;
    Instant silent_since_;
    std::uint32_t unanswered_ = 0;
};

}  // namespace retry
