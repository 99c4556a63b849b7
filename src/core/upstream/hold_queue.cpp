#include "core/upstream/hold_queue.hpp"

#include <algorithm>
#include <iterator>

#include "core/upstream/room.hpp"

namespace retry {
namespace {

// Workers share no event, so each looks this often for what the others have seen.
constexpr Millis poll_interval = 10ms;
constexpr Millis longest_gap = 50ms;
constexpr Millis slack = 50ms;
constexpr std::uint64_t least_under_way = 2;
constexpr unsigned most_relapses = 10;

}  // namespace

void HoldQueue::add(Ticket &ticket) {
    if (empty()) {
        last_release_ = never;
        relapses_ = 0;
        is_saturated_ = false;
        since_ = never;
        usual_time_.reset();
    }
    ticket.position = tickets_.emplace_hint(tickets_.end(), ticket.arrived, &ticket);
    ticket.state = Ticket::State::queued;
}

void HoldQueue::expire(Ticket &ticket) {
    tickets_.erase(ticket.position);

    // Last attempts on top of a slowed release would undo the slowing.
    const bool is_slowed = (relapses_ > 0 || is_saturated_) && last_release_ != never;
    ticket.state = is_slowed ? Ticket::State::refused : Ticket::State::expired;
}

void HoldQueue::wake(Ticket &ticket, Ticket::State why, const retry_worker_t &worker) {
    tickets_.erase(ticket.position);
    ticket.state = why;
    // An exchange begins with its ticket.
    worker.wake(reinterpret_cast<retry_exchange_t *>(&ticket));
}

Millis HoldQueue::poll(Breaker &breaker, const retry_worker_t &worker, Load load,
                       std::optional<Millis> usual_time, Instant now) {
    if (empty()) {
        return forever;
    }
    breaker.note_waiters(now + 5 * poll_interval);
    if (since_ == never) {
        since_ = oldest().arrived;
        arrived_before_ = load.arrived - std::min<std::uint64_t>(tickets_.size(), load.arrived);
    }
    usual_time_ = usual_time_ ? usual_time_ : usual_time;

    const Room room{worker.room()};
    for (std::size_t left = room.overcrowding(); left > 0 && !empty(); --left) {
        wake(oldest(), Ticket::State::refused, worker);
    }
    if (empty() || !room.allows_attempt() || oldest().pause->is_on(now)) {
        return poll_interval;
    }

    if (!is_blocked(breaker, now)) {
        return release(breaker, worker, spare_capacity(load, now), now);
    }

    const Policy &policy = *oldest().policy;
    if (last_release_ != never && breaker.is_down(policy, now)) {
        last_release_ = never;
        relapses_ = std::min(relapses_ + 1, most_relapses);
    }
    probe(breaker, worker, now);
    return std::min(policy.backoff.base, poll_interval);
}

bool HoldQueue::is_blocked(const Breaker &breaker, Instant now) const {
    const Ticket &next = oldest();
    return breaker.is_unreachable(now) || breaker.keeps_failing(*next.policy, now) ||
           (next.stake == Ticket::Stake::its_last_retry &&
            breaker.has_only_failed_since(next.first_failed));
}

void HoldQueue::probe(Breaker &breaker, const retry_worker_t &worker, Instant now) {
    const Millis base = oldest().policy->backoff.base;

    // A refused connection costs a request nothing.
    if (breaker.is_unreachable(now)) {
        if (breaker.claim_probe(base, now)) {
            wake(oldest(), Ticket::State::probing, worker);
        }
        return;
    }

    // The newest are the least likely to ask for a URL that is broken anyway.
    const auto newest = [&](Ticket::Stake stake) -> Ticket * {
        const auto end =
            std::next(tickets_.rbegin(), std::min<std::ptrdiff_t>(std::ssize(tickets_), 100));
        const auto found = std::find_if(
            tickets_.rbegin(), end, [&](const auto &each) { return each.second->stake == stake; });
        return found == end ? nullptr : found->second;
    };
    Ticket *write = newest(Ticket::Stake::a_write);
    if (write != nullptr && breaker.claim_write_probe(base, now)) {
        wake(*write, Ticket::State::probing, worker);
        return;
    }
    Ticket *read = newest(Ticket::Stake::a_retry);
    if (read != nullptr && breaker.claim_probe(base, now)) {
        wake(*read, Ticket::State::probing, worker);
    }
}

// Traffic at its present rate keeps so many requests under way for the usual time. With twice as
// many, the upstream is queueing, and a longer queue would make new requests time out.
std::uint64_t HoldQueue::spare_capacity(Load load, Instant now) const {
    if (!usual_time_) {
        return UINT64_MAX;
    }
    const auto arrived = static_cast<Millis::rep>(load.arrived - arrived_before_);
    const std::uint64_t most =
        least_under_way + arrived * (2 * *usual_time_ + slack) / std::max(now - since_, 1ms);
    return most - std::min(load.under_way(), most);
}

// Requests leave one by one, as far apart as they came, so that a relapse can stop the rest.
Millis HoldQueue::release(const Breaker &breaker, const retry_worker_t &worker, std::uint64_t most,
                          Instant now) {
    while (!empty() && !is_blocked(breaker, now)) {
        Ticket &next = oldest();
        const Millis gap = std::clamp(next.arrived - last_released_arrival_, 0ms, longest_gap);
        const Instant due = last_release_ == never ? now : last_release_ + gap * (1 << relapses_);
        if (due > now) {
            return std::min(due - now, poll_interval);
        }
        is_saturated_ = most-- == 0;
        if (is_saturated_) {
            break;
        }
        // A worker that was busy catches up a little, but not in a burst.
        last_release_ = std::max(due, now - 2 * poll_interval);
        last_released_arrival_ = next.arrived;
        wake(next, Ticket::State::released, worker);
    }
    return poll_interval;
}

}  // namespace retry
