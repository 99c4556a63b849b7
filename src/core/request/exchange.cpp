#include "core/request/exchange.hpp"

#include <algorithm>
#include <utility>

#include "core/request/classify.hpp"
#include "core/request/methods.hpp"

namespace retry {
namespace {

// An error body that Nagle's algorithm delays comes within the first. Keeping a connection is not
// worth waiting longer than the second.
constexpr Millis shortest_drain = 50ms;
constexpr Millis longest_drain = 250ms;

constexpr Millis quick_failure = 25ms;
constexpr Millis wait_for_a_connection = 10ms;

// The reasons to give up that mean "the upstream kept failing", which a 503 describes truly.
bool is_describable(Outcome outcome) {
    return outcome == Outcome::exhausted || outcome == Outcome::deadline ||
           outcome == Outcome::budget || outcome == Outcome::retry_after ||
           outcome == Outcome::declined || outcome == Outcome::down;
}

}  // namespace

// Setting out

Exchange::Exchange(const Policy &policy, Upstream &upstream, bool background)
    : ticket_{.policy = &policy},
      to_{reinterpret_cast<retry_exchange_t *>(this), &policy, &upstream},
      target_(&upstream),
      allowance_(&upstream.allowance()),
      role_(background       ? Role::background
            : policy.dry_run ? Role::dry_run
                             : Role::live) {}

void Exchange::start(bool idempotent, Instant now) {
    replay_ = idempotent ? Replay::confirmed : Replay::forbidden;
    started_ = now;
}

void Exchange::route_to(Route &route) {
    if (policy().name.empty()) {
        to_.upstream = route.upstream();
        allowance_ = &upstream().allowance();
    }
    if (role_ == Role::live) {
        to_.route = &route;
        target_ = route.upstream();
        ++route.load().arrived;
    }
}

void Exchange::route_to(std::string_view host, unsigned port, Instant now) {
    if (role_ == Role::live) {
        to_.host_key = lease_key(host, upstream().key() + (std::uint64_t{port} << 32));
        find_host(false, now);
    }
    if (to_.route != nullptr) {
        ++to_.route->load().arrived;
    }
}

// An HTTP/2 server may refuse a request of any method.
bool Exchange::keeps_body(const retry_request_facts_t &request) {
    if (role_ != Role::live || policy().max_retries == 0) {
        return false;
    }
    if (request.protocol == RETRY_HTTP2) {
        return true;
    }
    learn(request);
    return replay_ != Replay::forbidden;
}

void Exchange::hit_cache(Instant now) {
    if (stage_ == Stage::settled) {
        return;
    }
    if (attempt_.is_pending_retry) {
        count_attempt(now);
    }
    recover(now);
    settle(outcome_);
}

void Exchange::learn(const retry_request_facts_t &request) {
    sent_ = sent_ || request.sent_earlier;
    // Each attempt is looked at, because its method may come from a variable.
    if (replay_ != Replay::confirmed) {
        replay_ = methods_allow_replay(policy(), request) ? Replay::by_method : Replay::forbidden;
    }
}

// Before an attempt: go, or be held

bool Exchange::is_clear() const {
    return to_.route == nullptr || (breaker().is_calm() && !target().pause().is_set()) ||
           attempt_.pass != Pass::undecided;
}

Verdict Exchange::admit(const Facts &facts, Instant now) {
    const bool was_clear = is_clear();
    attempt_.pass = Pass::ordinary;
    if (was_clear) {
        return {RETRY_PROCEED};
    }
    learn(facts.request);
    observe(now);

    if (const auto verdict = admit_in_pause(facts, now)) {
        return *verdict;
    }
    if (!holds()) {
        return {RETRY_PROCEED};
    }
    if (policy().is_circuit_breaker()) {
        return admit_to_circuit_breaker(facts, now);
    }
    if (breaker().is_out(policy(), now)) {
        return {RETRY_PROCEED};
    }

    const bool waits = must_wait(now);
    if (const auto held = waits ? hold(facts, now) : std::nullopt) {
        return *held;
    }
    // One that finds the upstream down and doesn't wait is handled as in stock nginx.
    if (attempts_ == 0 && breaker().is_down(policy(), now) &&
        (waits || has_better_than_waiting(policy(), facts))) {
        attempt_.pass = Pass::last;
    }
    return {.action = RETRY_PROCEED,
            .shortage = static_cast<retry_shortage_t>(std::exchange(shortage_, 0))};
}

// The attempt

retry_plan_t Exchange::begin(Instant now) {
    const bool is_repeat = attempts_ > 0;
    stage_ = Stage::attempting;
    attempt_.connecting_since = now;
    selector_.begin_attempt(is_repeat, attempt_.untried_only);
    count_attempt(now);
    count_under_way(true);

    retry_plan_t plan{.time_limit = clock(RETRY_CLOCK_RESTART, now).value_or(-1ms).count(),
                      .hedge_after = -1,
                      .starts_over = selector_.is_pinned()};
    if (to_.route != nullptr) {
        if (policy().hedge.enabled && attempt_.hedge == Hedge::none && !resumes_) {
            attempt_.hedge = Hedge::armed;
            plan.hedge_after = to_.route->hedges().delay(policy().hedge).value_or(-1ms).count();
        }
        number_on_route_ = ++to_.route->load().begun;
        plan.restores_servers = to_.route->learns_of_recovery();
        plan.reports_connection = !breaker().is_calm() && breaker().is_unreachable(now);
        // Another worker's resolver may have found where the host has moved.
        plan.looks_up_afresh = (plan.reports_connection || plan.restores_servers) &&
                               to_.route->claim_fresh_lookup(now);
    }
    return plan;
}

// A request that was held after its attempt reached no server makes that attempt again, uncounted.
void Exchange::count_attempt(Instant now) {
    if (std::exchange(attempt_.is_pending_retry, false)) {
        ++attempts_;
        upstream().count_retry(reason(), attempt_.delay);
    } else if (attempts_ == 0) {
        attempts_ = 1;
        if (role_ != Role::background) {
            allowance_->count_request(now);
        }
    }
}

void Exchange::count_under_way(bool is_under_way) {
    if (role_ == Role::live && std::exchange(is_under_way_, is_under_way) != is_under_way) {
        target().count_under_way(is_under_way ? 1 : -1);
        if (!is_under_way && to_.route != nullptr) {
            to_.route->load().note_ending(number_on_route_);
        }
    }
}

bool Exchange::take(const retry_server_t &offer, retry_connection_t connection, Instant now) {
    attempt_.connecting_since = now;
    return role_ == Role::dry_run || selector_.take(to_, offer, connection, now);
}

retry_choice_t Exchange::choose(const retry_server_t *offer, retry_connection_t connection,
                                const Facts &facts, Instant now) {
    learn(facts.request);
    return selector_.choose(to_, offer, connection, facts.servers,
                            {.replayable = replay_ != Replay::forbidden,
                             .untried_only = attempt_.untried_only,
                             .may_unbench = is_troubled() || attempt_.pass == Pass::probe,
                             .is_probe = attempt_.pass == Pass::probe},
                            now);
}

bool Exchange::gives_way(const Facts &facts, Instant now) const {
    return facts.reach == RETRY_UNCONNECTED && facts.stock.may_fail_over && facts.stock.has_tries &&
           selector_.has_healthy_untried(to_, facts.servers, now);
}

std::optional<Millis> Exchange::clock(retry_clock_t change, Instant now) {
    const bool has_own_limit = policy().try_timeout > 0ms;
    if (role_ != Role::live || (!has_own_limit && !policy().is_strict())) {
        return std::nullopt;
    }
    const Millis left =
        std::min(has_own_limit ? attempt_.clock.move(change, policy().try_timeout, now) : forever,
                 policy().is_strict() ? deadline() - now : forever);
    return left == forever ? std::nullopt : std::optional{std::max(left, 0ms)};
}

// Success

// Without framing, a close is how an empty body ends.
retry_await_t Exchange::awaits_body(const retry_request_facts_t &request, unsigned status,
                                    bool buffered, bool framed) {
    if (role_ != Role::live || status / 100 != 2 || status == 204 || status == 205) {
        return RETRY_ACCEPT_NOW;
    }
    if (policy().when.empty_reply && (framed || status == 200)) {
        return RETRY_AWAIT_BODY_IN_TIME;
    }
    if (!buffered || !framed || request.body_lost) {
        return RETRY_ACCEPT_NOW;
    }
    // A write that can't be retried must not turn into a 502, for which error_page may resend it.
    learn(request);
    return replay_ != Replay::forbidden ? RETRY_AWAIT_BODY : RETRY_ACCEPT_NOW;
}

bool Exchange::accept(unsigned status, bool trailers_only, Instant now) {
    if (!is_plain_success(status, trailers_only) || resumes_) {
        return false;
    }
    // In a dry run nginx alone looks up a run-time host, and no attempt is announced.
    count_attempt(now);
    note_success(now);
    recover(now);
    return true;
}

void Exchange::recover(Instant now) {
    if (attempt_.hedge != Hedge::none && stage_ == Stage::attempting && to_.route != nullptr) {
        end_race(now);
    }
    if (rival_ != nullptr) [[unlikely]] {
        std::exchange(rival_, nullptr)->selector.forget_server();
    }
    if (is_troubled()) [[unlikely]] {
        refund(true, now);
    }
    stage_ = Stage::replying;
    outcome_ = is_troubled() ? Outcome::recovered : Outcome::ok;
}

void Exchange::finish(Instant now) {
    if (stage_ == Stage::replying) {
        selector_.note_end_of_reply(to_, false, now);
        settle(outcome_);
    }
}

// Failure

Verdict Exchange::judge_break(retry_ending_kind_t kind, const Facts &facts, std::uint64_t passed,
                              Remainder *remainder, Instant now) {
    if (stage_ != Stage::replying) {
        return {RETRY_PASS};
    }
    find_host(true, now);
    // A stream without a length that times out may just have had nothing to say.
    selector_.note_end_of_reply(to_, kind != RETRY_TIMEOUT || facts.reply.length >= 0, now);

    const Failure failure = kind == RETRY_TIMEOUT ? Failure::timeout : Failure::error;
    const bool may_resume = remainder != nullptr && role_ == Role::live && policy().resumes &&
                            policy().when.lists(failure) && is_get(facts.request);
    const auto missing = may_resume ? remainder_of(facts, passed) : std::nullopt;
    if (!missing) {
        resumes_ = false;
        return conclude(Outcome::cut, RETRY_PASS, now);
    }
    *remainder = *missing;

    // Its time counts from the break, and the server is no longer at work on it.
    resumes_ = sent_ = true;
    started_ = now;
    ticket_ = {.policy = &policy()};
    attempt_ = {.pass = Pass::ordinary, .connecting_since = now};
    learn(facts.request);

    return judge_failure({.ending = failure.ending(),
                          .reach = RETRY_SENT,
                          .request = facts.request,
                          .servers = facts.servers},
                         failure, now);
}

Verdict Exchange::judge(const Facts &facts, Instant now) {
    if (!is_unprocessed(facts)) {
        return judge_ending(facts, now);
    }
    Verdict verdict = judge_ending(as_unsent(facts), now);
    verdict.blames = false;
    return verdict;
}

Verdict Exchange::judge_ending(const Facts &facts, Instant now) {
    count_attempt(now);
    find_host(true, now);
    sent_ = sent_ || facts.reach == RETRY_SENT;
    learn(facts.request);

    const auto failure = classify(facts);
    const bool is_listed = failure && policy().when.lists(*failure) && role_ != Role::background;

    if (is_dead_pooled(facts)) {
        selector_.forget_server();
    } else if (is_listed || !is_reply(facts)) {
        selector_.note_failure(to_, *failure, now);
    } else {
        note_success(now);
    }

    Verdict verdict{RETRY_FAILOVER};
    const bool is_final_reply = is_reply(facts) && !is_listed && !may_fail_over(facts, now);
    const bool is_hedge_on_its_way =
        attempt_.hedge == Hedge::itself && !was_sent(facts) && may_fail_over(facts, now);
    if (attempt_.hedge == Hedge::itself && was_sent(facts) && !is_final_reply) {
        note_failed_hedge(facts, now);
    }
    if (rival_ != nullptr && !is_final_reply && !is_hedge_on_its_way) {
        verdict = drop_failed(facts, is_listed ? failure : std::nullopt, now);
    } else if (is_listed && (was_sent(facts) || !may_fail_over(facts, now))) {
        verdict = judge_failure(facts, *failure, now);
    } else if (!may_fail_over(facts, now)) {
        verdict = judge_unlisted(facts, now);
    }
    if (is_dead_pooled(facts)) {
        selector_.leave_pool();
    }

    // As in nginx, a status counts only where it would be failed over, and a break after the header
    // does not. Our own limits never do.
    verdict.blames = is_reply(facts) ? facts.stock.may_fail_over && facts.stock.has_tries
                                     : !facts.expired && !facts.stock.has_passed_header;
    if (role_ == Role::dry_run && verdict.action != RETRY_FAILOVER) {
        verdict.action = RETRY_STAND_ASIDE;
        verdict.mark_exhausted = false;
    }
    return verdict;
}

// Whether nginx would move on now, and may.
bool Exchange::may_fail_over(const Facts &facts, Instant now) const {
    const bool goes_back = !was_sent(facts) && !facts.stock.limits_tries && selector_.may_go_back();
    const bool has_server = facts.stock.has_tries || is_dead_pooled(facts) || goes_back;
    // Each benched server could take a whole connect timeout.
    const bool is_late = is_cut_off(now) || (selector_.is_trying_benched() && now >= deadline());
    // non_idempotent confirms a write for nginx's own timeouts, not for the module's shorter ones.
    const bool resends_writes = facts.stock.resends_writes && !facts.expired;

    return facts.stock.may_fail_over && has_server && !is_late && !facts.request.unwanted &&
           !selector_.is_pinned() &&
           (is_replayable() || resends_writes || !was_sent(facts) ||
            is_sent_as_read(policy(), facts.request));
}

Hint Exchange::hint_of(const Facts &facts) const {
    return policy().honours_hints
               ? read_hint(facts.reply, facts.ending.status, worker().nginx.parse_date)
               : Hint{};
}

// The ending is not in retry_when.
Verdict Exchange::judge_unlisted(const Facts &facts, Instant now) {
    if (is_reply(facts) && resumes_ && !is_remainder(facts, *facts.remainder)) {
        return conclude(Outcome::cut, RETRY_CUT, now);
    }
    if (is_reply(facts)) {
        recover(now);
        return {RETRY_PASS};
    }
    if (last_failure_) {
        last_failure_ = classify(facts);
    }
    if (facts.stock.serves_stale && last_failure_) {
        return conclude(Outcome::stale, RETRY_PASS, now);
    }
    return abandon(facts.request.unwanted ? RETRY_CLIENT_LEFT : RETRY_OTHER_CAUSE, now);
}

Verdict Exchange::judge_failure(const Facts &facts, Failure failure, Instant now) {
    const Hint hint = hint_of(facts);
    report(facts, failure, hint, now);
    last_failure_ = failure;
    attempt_.payment = {};
    if (was_sent(facts)) {
        selector_.pin(to_);
    }

    const bool failover = may_fail_over(facts, now);
    if (const auto outcome = obstacle(facts, failover, now)) {
        return give_up(*outcome, facts, now);
    }
    if (is_dead_pooled(facts) && has_retries() && !passed_hint_ && selector_.leave_pool()) {
        return retry_at_once(now);
    }

    const WaitPlan plan = plan_retry(facts, own_hint(facts, hint, now), now);
    if (const Millis *delay = std::get_if<Millis>(&plan)) {
        return retry(*delay, now);
    }
    const Outcome refusal = *std::get_if<Outcome>(&plan);

    // Failover that stock nginx would make is never lost.
    if (failover && has_retries() && facts.stock.has_tries && !selector_.has_started_over()) {
        passed_hint_ = hint ? std::optional{refusal} : passed_hint_;
        const Verdict verdict = retry_at_once(now);
        attempt_.untried_only = true;
        return verdict;
    }

    if (holds() && reached_no_server(facts) && attempt_.pass != Pass::last) {
        const bool was_probe = was_held();
        attempt_ = {};
        if (auto held = hold(facts, now)) {
            breaker().note_unreachable(now);
            held->unlisted = was_probe;
            return *held;
        }
    }
    return give_up(refusal, facts, now);
}

bool Exchange::reached_no_server(const Facts &facts) const {
    return facts.reach <= RETRY_UNCONNECTED && !is_reply(facts) && !selector_.is_pinned() &&
           !selector_.has_withheld_server();
}

// What rules out a retry, however long it waits.
std::optional<Outcome> Exchange::obstacle(const Facts &facts, bool failover, Instant now) const {
    if (facts.request.unwanted) {
        return Outcome::client_closed;
    }
    if (facts.stock.serves_stale && !failover) {
        return Outcome::stale;
    }
    if (!is_replayable() && !failover) {
        return Outcome::not_idempotent;
    }
    if (facts.request.body_lost) {
        return Outcome::body;
    }
    if (is_cut_off(now)) {
        return was_held() ? Outcome::down : Outcome::deadline;
    }
    return std::nullopt;
}

// The part of a hint that the request has to wait for, rather than go to another server.
Hint Exchange::own_hint(const Facts &facts, Hint hint, Instant now) {
    if (facts.reach == RETRY_NO_SERVER) {
        return {selector_.hint_left(now)};
    }
    const bool is_confined = hint.wait > 0ms && !hint.declined &&
                             selector_.confine_hint(to_, hint.wait, facts.servers, now);
    return is_confined ? Hint{} : hint;
}

WaitPlan Exchange::plan_retry(const Facts &facts, Hint hint, Instant now) {
    // Once it has been held, the queue says when it tries again.
    const bool is_turned_away = was_held() && reached_no_server(facts);
    const bool was_only_chance = attempt_.pass == Pass::last ||
                                 (attempt_.pass == Pass::probe && policy().is_circuit_breaker());
    if (is_turned_away || was_only_chance) {
        return Outcome::down;
    }
    if (!has_retries()) {
        return Outcome::exhausted;
    }
    if (passed_hint_) {
        return *passed_hint_;
    }
    if (holds() && !policy().is_circuit_breaker() && breaker().is_out(policy(), now)) {
        retries_while_out_ = retries_while_out_ || breaker().claim_retry_while_out(now);
        if (!retries_while_out_) {
            return Outcome::down;
        }
    }

    Millis backoff = policy().backoff.delay(attempts_, worker().random);
    if (holds() && waits_for_success(now)) {
        // It is going to be held, and the backoff must not cost it that chance.
        backoff = std::min(backoff, std::max(deadline() - now, 0ms) / 2);
    }
    const WaitPlan plan = plan_wait(policy(), backoff, hint, now - started_, worker().random);
    if (std::holds_alternative<Outcome>(plan)) {
        return plan;
    }

    const auto payment = finds_room(now) ? pay(facts, now) : std::nullopt;
    if (!payment) {
        return Outcome::budget;
    }
    attempt_.payment = *payment;
    return plan;
}

std::optional<Payment> Exchange::pay(const Facts &facts, Instant now) {
    if (!policy().budget || role_ == Role::dry_run || (holds() && reached_no_server(facts))) {
        return Payment{};
    }
    // A retry that is going to be held adds no load while the upstream is down.
    const bool is_free = holds() && breaker().keeps_failing(policy(), now) &&
                         !has_better_than_waiting(policy(), facts);
    const bool is_slow = was_sent(facts) && (facts.ending.kind == RETRY_TIMEOUT ||
                                             now - attempt_.connecting_since >= slow_time());
    return allowance_->pay(is_free ? std::nullopt : policy().budget, is_slow, now);
}

// While other requests succeed, a failure that takes about as long as they do competes with them.
Millis Exchange::slow_time() const {
    if (to_.route == nullptr || to_.route->record().last_success() <= started_) {
        return slow_failure;
    }
    return std::clamp(to_.route->record().usual_time() / 2, quick_failure, slow_failure);
}

Verdict Exchange::retry(Millis delay, Instant now) {
    Verdict verdict{.action = RETRY_WAIT, .delay = delay.count(), .log = true};
    if (role_ == Role::dry_run) {
        upstream().count_retry(last_failure(), delay);
        settle(Outcome::dry_run);
        return verdict;
    }

    if (delay > 0ms) {
        verdict.drain =
            std::min(std::clamp(delay, shortest_drain, longest_drain), time_left(now)).count();
    }
    if (to_.route != nullptr && breaker().is_unreachable(now)) {
        breaker().note_waiters(now + delay + wait_for_a_connection);
    }
    attempt_ = {.is_pending_retry = true,
                .untried_only = !is_replayable(),
                .payment = attempt_.payment,
                .delay = delay};
    start_waiting(now);
    return verdict;
}

// In place of nginx's failover, so it is neither paid for nor held.
Verdict Exchange::retry_at_once(Instant now) {
    const Pass pass = attempt_.pass == Pass::last ? Pass::last : Pass::ordinary;
    const Verdict verdict = retry(0ms, now);
    attempt_.pass = pass;
    return verdict;
}

// Waiting

// A request that has waited before keeps the room that it took then.
bool Exchange::finds_room(Instant now) {
    const bool is_exempt = wait_started_ != never || role_ == Role::dry_run;
    const retry_shortage_t shortage = is_exempt ? RETRY_NO_SHORTAGE : worker().room().shortage();
    if (shortage != RETRY_NO_SHORTAGE && worker().shortages.count(now) > 0) {
        shortage_ = shortage;
    }
    return shortage == RETRY_NO_SHORTAGE;
}

void Exchange::start_waiting(Instant now) {
    stage_ = Stage::waiting;
    wait_started_ = now;
    selector_.forget_server();
    count_under_way(false);
    upstream().count_waiting(1);
}

void Exchange::stop_waiting(Instant now) {
    if (ticket_.state == Ticket::State::queued) {
        to_.route->queue(policy()).expire(ticket_);
    }
    if (attempt_.pass == Pass::held) {
        --worker().held;
        attempt_.delay += now - wait_started_;
        held_for_ += now - wait_started_;
    }
    stage_ = Stage::ready;
    waited_ += now - wait_started_;
    upstream().count_waiting(-1);
}

Verdict Exchange::resume(const Facts &facts, Instant now) {
    const bool was_in_queue = attempt_.pass == Pass::held;
    const bool is_failover = !was_in_queue && attempt_.pass != Pass::undecided;
    const Room room = worker().room();
    const bool lacks_connection = !is_failover && !room.allows_attempt();

    if (lacks_connection && room.overcrowding() == 0 && now < deadline() &&
        ticket_.state != Ticket::State::queued && ticket_.state != Ticket::State::refused) {
        return {.action = RETRY_WAIT, .delay = wait_for_a_connection.count()};
    }
    stop_waiting(now);
    find_host(true, now);

    if (lacks_connection || (was_in_queue && ticket_.state == Ticket::State::refused)) {
        Verdict verdict = refuse(facts, now);
        verdict.yields = lacks_connection;
        return verdict;
    }
    if (was_in_queue && waits_on_after_pause(now)) {
        attempt_.pass = Pass::undecided;
        if (const auto held = target().pause().is_on(now) ? std::nullopt : hold(facts, now)) {
            return *held;
        }
    } else if (was_in_queue) {
        attempt_.pass = ticket_.state == Ticket::State::probing   ? Pass::probe
                        : ticket_.state == Ticket::State::expired ? Pass::last
                                                                  : Pass::ordinary;
    }
    return attempt_.pass == Pass::undecided ? admit(facts, now) : Verdict{RETRY_PROCEED};
}

// The end

// Gives up in place of an attempt, as if that had ended like the last.
Verdict Exchange::refuse(const Facts &facts, Instant now) {
    const bool for_outage =
        was_held() || target().pause().is_on(now) || (holds() && breaker().is_down(policy(), now));
    Facts refusal = facts;
    refusal.stock.serves_stale = refusal.stock.caches = false;

    Verdict verdict = give_up(for_outage ? Outcome::down : Outcome::budget, refusal, now);
    if (verdict.action == RETRY_PASS) {
        verdict.action = RETRY_FAIL;
        verdict.status = facts.ending.status >= 400 ? facts.ending.status : 503;
    }
    return verdict;
}

Verdict Exchange::give_up(Outcome outcome, const Facts &facts, Instant now) {
    if (facts.stock.serves_stale && outcome != Outcome::client_closed) {
        outcome = Outcome::stale;
    }

    // Clients read 503 as "not processed", which can't be said of a write that was sent.
    const bool kept_failing = is_describable(outcome) && is_replayable();
    const bool made_effort = attempts_ > 1 || was_held() || outcome == Outcome::down;
    const bool describes = kept_failing && made_effort && !last_failure().is_client_error() &&
                           !is_left_to_nginx(policy(), facts);

    Verdict verdict = conclude(outcome, describes ? RETRY_DESCRIBE : RETRY_PASS, now);
    verdict.mark_exhausted =
        !resumes_ && kept_failing && (made_effort || outcome == Outcome::budget);
    return verdict;
}

RETRY_RARE Verdict Exchange::abandon(retry_cause_t cause, Instant now) {
    finish(now);
    if (stage_ == Stage::settled) {
        return {RETRY_PASS};
    }
    if (stage_ == Stage::waiting) {
        stop_waiting(now);
    }

    const Outcome outcome = cause == RETRY_CLIENT_LEFT      ? Outcome::client_closed
                            : cause == RETRY_INTERNAL_ERROR ? Outcome::internal
                            : last_failure_                 ? Outcome::exhausted
                                                            : Outcome::ok;
    return conclude(outcome, RETRY_PASS, now);
}

// Every end but success.
Verdict Exchange::conclude(Outcome outcome, retry_action_t action, Instant now) {
    if (std::exchange(attempt_.is_pending_retry, false)) {
        refund(false, now);
    }
    if (resumes_) {
        outcome = outcome == Outcome::client_closed ? outcome : Outcome::cut;
        action = RETRY_CUT;
    }
    settle(outcome);

    Verdict verdict{.action = action,
                    .log = last_failure_.has_value(),
                    .shortage = static_cast<retry_shortage_t>(std::exchange(shortage_, 0))};
    const bool is_in_outage = holds() && last_failure_ &&
                              (breaker().is_down(policy(), now) || breaker().is_out(policy(), now));
    if (outcome == Outcome::budget || outcome == Outcome::down || is_in_outage) {
        verdict.refusals = upstream().refusals(outcome).count(now);
        verdict.log = verdict.refusals > 0;
    }
    return verdict;
}

RETRY_RARE void Exchange::refund(bool succeeded, Instant now) {
    if (policy().budget) {
        allowance_->refund(*policy().budget, std::exchange(attempt_.payment, {}), succeeded, now);
    }
}

void Exchange::settle(Outcome outcome) {
    stage_ = Stage::settled;
    outcome_ = outcome;
    selector_.forget_server();
    count_under_way(false);
    if (rival_ != nullptr) [[unlikely]] {
        std::exchange(rival_, nullptr)->selector.forget_server();
    }
    if (held_for_ > 0ms) [[unlikely]] {
        upstream().shared().holds.add(held_for_);
    }
    if (role_ != Role::background) {
        upstream().count_outcome(outcome);
    }
}

// What can be asked at any time

Failure Exchange::last_failure() const {
    return last_failure_.value_or(to_.route != nullptr ? breaker().last_failure() : Failure::error);
}

std::optional<Outcome> Exchange::outcome() const {
    const bool is_open = stage_ < Stage::replying && is_troubled();
    return is_open || role_ == Role::background ? std::nullopt : std::optional{outcome_};
}

Millis Exchange::waited(Instant now) const {
    return stage_ == Stage::waiting ? waited_ + (now - wait_started_) : waited_;
}

Millis Exchange::time_left(Instant now) const {
    return policy().timeout.total > 0ms ? deadline() - now : forever;
}

Problem Exchange::problem(Instant now) const {
    return {outcome_, last_failure(), attempts(), std::max(now - started_, waited_)};
}

}  // namespace retry
