#include "core/upstream/budget.hpp"

#include <algorithm>

namespace retry {
namespace {

constexpr std::int64_t micro = 1'000'000;

std::int64_t cost_in_microrequests(BudgetRate rate) {
    return 10'000 * micro / rate.per_10000_requests;
}

std::int64_t cost_in_nanoseconds(BudgetRate rate) {
    return 1'000'000'000 / rate.per_second;
}

// Income up to `expired` is too old to spend; income beyond `earned` has not come yet.
bool spend(std::atomic<std::int64_t> &spent, std::int64_t cost, std::int64_t expired,
           std::int64_t earned) {
    std::int64_t before = spent;
    std::int64_t after = 0;
    do {
        after = std::max(before, expired) + cost;
    } while (after <= earned && !spent.compare_exchange_weak(before, after));
    return after <= earned;
}

}  // namespace

std::uint64_t Budget::requests_before_window(std::uint64_t requests, Instant now) const {
    const std::int64_t last = second_of(now);
    for (std::int64_t second = last - window.count() + 1; second <= last; ++second) {
        const Mark &mark = marks_[static_cast<std::uint64_t>(second) % marks_.size()];
        if (mark.second == second) {
            return mark.requests;
        }
    }
    return requests;
}

bool Budget::spend_requests(std::atomic<std::int64_t> &spent, BudgetRate rate,
                            std::uint64_t requests, Instant now) const {
    return rate.per_10000_requests > 0 &&
           spend(spent, cost_in_microrequests(rate),
                 static_cast<std::int64_t>(requests_before_window(requests, now)) * micro,
                 static_cast<std::int64_t>(requests) * micro);
}

bool Budget::take_hedge(std::uint32_t per_10000_requests, std::uint64_t requests, Instant now) {
    return spend_requests(spent_on_hedges_, {per_10000_requests, 0}, requests, now);
}

Token Budget::take(BudgetRate rate, std::uint64_t requests, Instant now) {
    if (spend_requests(spent_microrequests_, rate, requests, now)) {
        return Token::requests;
    }

    const std::chrono::nanoseconds expired = now.time_since_epoch();
    if (rate.per_second > 0 && spend(spent_nanoseconds_, cost_in_nanoseconds(rate), expired.count(),
                                     (expired + window).count())) {
        return Token::time;
    }
    return Token::none;
}

void Budget::give_back(BudgetRate rate, Token token) {
    if (token == Token::requests) {
        spent_microrequests_ -= cost_in_microrequests(rate);
    } else if (token == Token::time) {
        spent_nanoseconds_ -= cost_in_nanoseconds(rate);
    }
}

bool SlowBalance::change(int retries, Instant now) {
    // One request's default retries. Five at once already swamp an application with four workers.
    constexpr std::int64_t start = 3;
    constexpr std::int64_t most = 100;
    constexpr std::int64_t interval = Millis{5s}.count();
    const std::int64_t time = now.time_since_epoch().count();

    State before = state_;
    State after{};
    do {
        std::int64_t balance = start + before.above_start;
        const std::int64_t gain = std::clamp<std::int64_t>(
            (time - before.last_gain) / interval, 0, std::max<std::int64_t>(start - balance, 0));
        balance += gain;
        if (balance + retries < 0) {
            return false;
        }
        // Time counts only while the balance is below its start.
        after = {std::min(balance + retries, most) - start,
                 balance >= start ? time : before.last_gain + gain * interval};
    } while (!state_.compare_exchange_weak(before, after));
    return true;
}

}  // namespace retry
