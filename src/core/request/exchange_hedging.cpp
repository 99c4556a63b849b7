// Two attempts of one request at once.

#include <algorithm>
#include <memory>
#include <utility>

#include "core/request/exchange.hpp"
#include "core/request/methods.hpp"

namespace retry {

Verdict Exchange::hedge(const Facts &facts, Rival *rival, Instant now) {
    const Hedging &hedging = policy().hedge;
    const Millis elapsed = now - attempt_.connecting_since;
    learn(facts.request);
    find_host(false, now);

    const bool may_repeat = replay_ != Replay::forbidden && !facts.request.body_lost &&
                            (hedging.writes || only_reads(facts.request));
    if (!may_repeat || !has_retries() || now >= deadline() || facts.request.unwanted ||
        to_.route == nullptr || attempt_.pass > Pass::ordinary) {
        attempt_.hedge = Hedge::none;
        return {RETRY_PROCEED};
    }
    if (rival == nullptr) {
        return {.action = RETRY_PROCEED, .delay = std::max(elapsed / 4, 1ms).count()};
    }

    if (breaker().is_down(policy(), now) || breaker().is_out(policy(), now) ||
        target().pause().is_on(now) || worker().room().shortage() != RETRY_NO_SHORTAGE ||
        !to_.route->hedges().may_hedge(hedging, now)) {
        return {RETRY_PROCEED};
    }
    if (!allowance_->pay_for_hedge(hedging.per_10000_requests, now)) {
        // If stalls are too many to hedge them all, their times must not push the delay past them.
        attempt_.hedge = Hedge::none;
        return {RETRY_PROCEED};
    }

    to_.route->hedges().note_hedge();
    sent_ = true;
    attempt_.hedge = Hedge::hedged;
    rival_ = std::construct_at(rival, Rival{attempt_, selector_});
    selector_ = selector_.for_hedge(to_);
    attempt_ = {.pass = Pass::ordinary,
                .hedge = Hedge::itself,
                .is_pending_retry = true,
                .payment = attempt_.payment,
                .delay = elapsed};
    return {.action = RETRY_HEDGE, .delay = elapsed.count(), .log = true};
}

void Exchange::swap() {
    std::swap(attempt_, rival_->attempt);
    std::swap(selector_, rival_->selector);
}

void Exchange::drop() {
    selector_.forget_server();
    swap();
    rival_ = nullptr;
}

// The other attempt goes on.
Verdict Exchange::drop_failed(const Facts &facts, std::optional<Failure> listed, Instant now) {
    if (listed) {
        const Hint hint = hint_of(facts);
        report(facts, *listed, hint, now);
        last_failure_ = listed;
        if (hint) {
            passed_hint_ = hint.declined ? Outcome::declined : Outcome::retry_after;
        }
    }
    drop();
    return {RETRY_DROP};
}

// The current attempt has its reply.
void Exchange::end_race(Instant now) {
    HedgeRecord &hedges = to_.route->hedges();
    const bool is_hedge = attempt_.hedge == Hedge::itself;
    const Millis took = now - attempt_.connecting_since;

    // A hedge that wins in the usual time shows that the first attempt stalled, and no more.
    if (!is_hedge || took >= hedges.delay(policy().hedge).value_or(0ms)) {
        hedges.note_time(policy().hedge, took);
    }
    if (rival_ != nullptr && is_hedge) {
        hedges.note_win();
    } else if (rival_ != nullptr) {
        hedges.note_loss(now - rival_->attempt.connecting_since);
    }
    upstream().shared().hedges_won += is_hedge ? 1 : 0;
}

// It has doubled the upstream's work in vain, as a retry after a slow failure may.
void Exchange::note_failed_hedge(const Facts &facts, Instant now) {
    if (to_.route != nullptr) {
        const Millis ran = now - attempt_.connecting_since;
        to_.route->hedges().note_loss(ran);
        allowance_->pay(std::nullopt, facts.ending.kind == RETRY_TIMEOUT || ran >= slow_failure,
                        now);
    }
}

}  // namespace retry
