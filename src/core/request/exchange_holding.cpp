// Whether a request waits for its upstream, in an outage or a pause.

#include <algorithm>
#include <new>

#include "core/request/classify.hpp"
#include "core/request/exchange.hpp"

namespace retry {

// Nothing if there is no pause, or the request has to go all the same.
std::optional<Verdict> Exchange::admit_in_pause(const Facts &facts, Instant now) {
    worker().notice_end({&target().pause(), target().name()}, to_.exchange, now);
    if (!target().pause().is_on(now) || !is_replayable()) {
        return std::nullopt;
    }
    if (facts.stock.serves_stale && attempts_ == 0) {
        return conclude(Outcome::stale, RETRY_SERVE_STALE, now);
    }
    if (has_better_than_waiting(policy(), facts) || policy().is_circuit_breaker() ||
        is_cut_off(now + policy().backoff.base)) {
        return refuse(facts, now);
    }
    if (!policy().is_strict()) {
        started_ = now;
    }
    return hold(facts, now);
}

Verdict Exchange::admit_to_circuit_breaker(const Facts &facts, Instant now) {
    // A write that has been sent somewhere must not end in "not processed".
    if (!breaker().is_down(policy(), now) || !is_replayable()) {
        return {RETRY_PROCEED};
    }
    if (breaker().claim_probe(policy().backoff.base, now)) {
        attempt_.pass = Pass::probe;
        return {RETRY_PROCEED};
    }
    if (facts.stock.serves_stale) {
        return attempts_ == 0 ? conclude(Outcome::stale, RETRY_SERVE_STALE, now)
                              : Verdict{RETRY_PROCEED};
    }
    return refuse(facts, now);
}

bool Exchange::must_wait(Instant now) const {
    // A foreign balancer may send the next request to a server that nobody has tried.
    const bool joins_others = attempts_ == 0 && breaker().stays_unreachable(policy(), now) &&
                              breaker().has_waiters(now) && to_.route->balancer() != RETRY_FOREIGN;
    return joins_others || waits_for_success(now);
}

// With "retry_hold on". On a quiet site too few requests fail to show that the upstream is down, so
// a request keeps its last retry while nothing succeeds.
bool Exchange::waits_for_success(Instant now) const {
    return policy().hold.mode == HoldMode::on &&
           (breaker().keeps_failing(policy(), now) ||
            (attempts_ == policy().max_retries && ticket_.first_failed != never &&
             breaker().has_only_failed_since(ticket_.first_failed)));
}

// Nothing if the request can't be held.
std::optional<Verdict> Exchange::hold(const Facts &facts, Instant now) {
    const Instant redirected{Millis{facts.request.held_since}};
    const bool is_paused = target().pause().is_on(now);
    const Instant arrived = redirected != never && !is_paused ? redirected : started_;
    // A strict limit would end the last attempt as it begins.
    const Instant end =
        arrived + policy().longest_wait() - (policy().is_strict() ? policy().backoff.base : 0ms);

    if (now >= end || !is_replayable() || policy().is_circuit_breaker() ||
        has_better_than_waiting(policy(), facts) ||
        (breaker().is_out(policy(), now) && !is_paused) || !finds_room(now)) {
        return std::nullopt;
    }
    if (!was_held() && worker().held >= policy().hold.queue.value_or(UINT32_MAX)) {
        shortage_ = worker().shortages.count(now) > 0 ? RETRY_FULL_QUEUE : RETRY_NO_SHORTAGE;
        return std::nullopt;
    }

    ticket_.pause = &target().pause();
    ticket_.arrived = was_held() ? ticket_.arrived : arrived;
    ticket_.stake = replay_ == Replay::forbidden                ? Ticket::Stake::a_write
                    : sent_ && attempt() > policy().max_retries ? Ticket::Stake::its_last_retry
                                                                : Ticket::Stake::a_retry;
    try {
        worker().holding.insert(to_.route);
        to_.route->queue(policy()).add(ticket_);
    } catch (const std::bad_alloc &) {
        return std::nullopt;
    }
    ++worker().held;
    attempt_.pass = Pass::held;
    breaker().note_waiters(now + policy().backoff.base);
    start_waiting(now);
    return Verdict{.action = RETRY_HOLD, .delay = (end - now).count()};
}

// A pause does not use up a request's time, and neither does its place in the release that follows.
bool Exchange::waits_on_after_pause(Instant now) {
    if (to_.route == nullptr || target().pause().until() <= ticket_.arrived) {
        return false;
    }
    Pause &pause = target().pause();
    worker().notice_end({&pause, target().name()}, to_.exchange, now);
    if (!policy().is_strict()) {
        const bool is_restarting = !pause.is_on(now) && !breaker().is_calm();
        started_ = is_restarting ? std::max(started_, pause.until()) : now;
    }
    return pause.is_on(now) ||
           (ticket_.state == Ticket::State::expired && !policy().is_strict() && now < deadline());
}

}  // namespace retry
