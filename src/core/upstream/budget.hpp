#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/time.hpp"

namespace retry {

struct BudgetRate {
    std::uint32_t per_10000_requests = 2000;
    std::uint32_t per_second = 10;

    bool operator==(const BudgetRate &) const = default;
};

// Which income paid for a retry.
enum class Token : std::uint8_t { none, requests, time };

// The retry budget of one upstream, in shared memory.
//
// Income is never deposited: it is the count of requests, and the clock. Each of the two has a
// mark of how much of it is spent, in its own unit. So a retry is one compare-and-swap, nothing is
// lost to rounding, and the marks keep their meaning when a reload changes the rate.
class Budget {
public:
    // Before counting a request. Writes, and calls requests(), only once a second.
    template <typename Count>
    void note_request(Instant now, Count requests) {
        const std::int64_t second = second_of(now);
        Mark &mark = marks_[static_cast<std::uint64_t>(second) % marks_.size()];
        if (mark.second.load(std::memory_order_relaxed) != second) [[unlikely]] {
            mark.requests = requests();
            mark.second = second;
        }
    }

    Token take(BudgetRate rate, std::uint64_t requests, Instant now);
    void give_back(BudgetRate rate, Token token);
    // Hedges have a share of the same requests to themselves.
    bool take_hedge(std::uint32_t per_10000_requests, std::uint64_t requests, Instant now);

private:
    static constexpr std::chrono::seconds window = 10s;

    // The count of requests when a second saw its first.
    struct Mark {
        std::atomic<std::int64_t> second;
        std::atomic<std::uint64_t> requests;
    };

    // Shifted, so that a budget starts full even just after boot.
    static std::int64_t second_of(Instant now) { return (now.time_since_epoch() + window) / 1s; }

    bool spend_requests(std::atomic<std::int64_t> &spent, BudgetRate rate, std::uint64_t requests,
                        Instant now) const;
    std::uint64_t requests_before_window(std::uint64_t requests, Instant now) const;

    alignas(64) std::array<Mark, 16> marks_;
    alignas(64) std::atomic<std::int64_t> spent_microrequests_;
    std::atomic<std::int64_t> spent_nanoseconds_;
    std::atomic<std::int64_t> spent_on_hedges_;
};

// The retries that may follow slow failures, whose work the upstream may still be doing. It is in
// shared memory, starts at 3, and gains one every 5 s up to 3. Only refunds take it higher.
class SlowBalance {
public:
    bool take(Instant now) { return change(-1, now); }
    void give_back(int retries, Instant now) { change(retries, now); }
    void reset() { state_ = State{}; }

private:
    struct State {
        std::int64_t above_start : 8;
        std::int64_t last_gain : 56;
    };

    bool change(int retries, Instant now);

    std::atomic<State> state_;
};

}  // namespace retry
