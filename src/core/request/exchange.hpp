#pragma once

#include <cstdint>
#include <optional>

#include "core/request/attempt.hpp"
#include "core/request/problem.hpp"
#include "core/request/remainder.hpp"
#include "core/request/wait_plan.hpp"
#include "core/upstream/selector.hpp"

namespace retry {

using Verdict = retry_verdict_t;

// Of two attempts under way, the one that events are not about.
struct Rival {
    Attempt attempt;
    Selector selector;
};

// The life of one request at one upstream: events in, verdicts out. retry/exchange.h says what each
// event means, and exchange.cpp follows them in order. Three side matters have files of their own.
class Exchange {
public:
    Exchange(const Policy &policy, Upstream &upstream, bool background);

    void start(bool idempotent, Instant now);
    void route_to(Route &route);
    void route_to(std::string_view host, unsigned port, Instant now);
    bool keeps_body(const retry_request_facts_t &request);
    void hit_cache(Instant now);

    bool is_clear() const;
    Verdict admit(const Facts &facts, Instant now);
    retry_plan_t begin(Instant now);

    bool take(const retry_server_t &offer, retry_connection_t connection, Instant now);
    retry_choice_t choose(const retry_server_t *offer, retry_connection_t connection,
                          const Facts &facts, Instant now);
    bool may_give_way() const { return selector_.is_steering(to_); }
    bool gives_way(const Facts &facts, Instant now) const;
    void connected(Instant now);
    std::optional<Millis> clock(retry_clock_t change, Instant now);

    Verdict hedge(const Facts &facts, Rival *rival, Instant now);
    void swap();
    void drop();

    retry_await_t awaits_body(const retry_request_facts_t &request, unsigned status, bool buffered,
                              bool framed);
    bool accept(unsigned status, bool trailers_only, Instant now);
    Verdict judge(const Facts &facts, Instant now);
    Verdict resume(const Facts &facts, Instant now);
    void finish(Instant now);
    Verdict judge_break(retry_ending_kind_t kind, const Facts &facts, std::uint64_t passed,
                        Remainder *remainder, Instant now);
    Verdict abandon(retry_cause_t cause, Instant now);

    const Policy &policy() const { return *to_.policy; }
    Upstream &upstream() const { return *to_.upstream; }
    unsigned attempts() const { return attempts_; }
    unsigned attempt() const { return std::max(1U, attempts() + attempt_.is_pending_retry); }
    // Its own, or else its upstream's.
    Failure last_failure() const;
    // Of the retry that is about to begin.
    Failure reason() const {
        return attempt_.hedge == Hedge::itself && rival_ != nullptr ? Failure::hedge
                                                                    : last_failure();
    }
    bool was_held() const { return ticket_.state != Ticket::State::unused; }
    Instant held_since() const { return was_held() ? ticket_.arrived : never; }
    bool is_troubled() const { return last_failure_ || was_held(); }
    std::optional<Outcome> outcome() const;
    Millis waited(Instant now) const;
    Millis time_left(Instant now) const;
    Problem problem(Instant now) const;

private:
    enum class Role : std::uint8_t { live, dry_run, background };
    enum class Stage : std::uint8_t { ready, attempting, waiting, replying, settled };
    // What lets the request be sent again, if anything.
    enum class Replay : std::uint8_t { forbidden, by_method, confirmed };

    static constexpr Millis slow_failure = 1s;

    bool is_replayable() const { return !sent_ || replay_ != Replay::forbidden; }
    bool has_retries() const { return attempts_ <= policy().max_retries; }
    bool holds() const { return to_.route != nullptr && policy().holds(); }
    bool is_cut_off(Instant now) const { return policy().is_strict() && now >= deadline(); }
    Instant deadline() const { return started_ + policy().longest_wait(); }
    Breaker &breaker() const { return to_.route->breaker(); }
    Worker &worker() const { return upstream().worker(); }

    // The upstream whose pause applies: that of its group, if it has one.
    Upstream &target() const { return *target_; }

    void learn(const retry_request_facts_t &request);
    void count_attempt(Instant now);
    void count_under_way(bool is_under_way);
    void recover(Instant now);

    Verdict judge_ending(const Facts &facts, Instant now);
    bool may_fail_over(const Facts &facts, Instant now) const;
    Hint hint_of(const Facts &facts) const;
    Verdict judge_unlisted(const Facts &facts, Instant now);
    Verdict judge_failure(const Facts &facts, Failure failure, Instant now);
    std::optional<Outcome> obstacle(const Facts &facts, bool failover, Instant now) const;
    bool reached_no_server(const Facts &facts) const;
    Hint own_hint(const Facts &facts, Hint hint, Instant now);
    WaitPlan plan_retry(const Facts &facts, Hint hint, Instant now);
    std::optional<Payment> pay(const Facts &facts, Instant now);
    Millis slow_time() const;
    Verdict retry(Millis delay, Instant now);
    Verdict retry_at_once(Instant now);

    bool finds_room(Instant now);
    void start_waiting(Instant now);
    void stop_waiting(Instant now);

    Verdict refuse(const Facts &facts, Instant now);
    Verdict give_up(Outcome outcome, const Facts &facts, Instant now);
    Verdict conclude(Outcome outcome, retry_action_t action, Instant now);
    void refund(bool succeeded, Instant now);
    void settle(Outcome outcome);

    // exchange_health.cpp
    void find_host(bool in_trouble, Instant now);
    void note_success(Instant now);
    void report(const Facts &facts, Failure failure, Hint hint, Instant now);
    void observe(Instant now);

    // exchange_holding.cpp
    std::optional<Verdict> admit_in_pause(const Facts &facts, Instant now);
    Verdict admit_to_circuit_breaker(const Facts &facts, Instant now);
    bool must_wait(Instant now) const;
    bool waits_for_success(Instant now) const;
    std::optional<Verdict> hold(const Facts &facts, Instant now);
    bool waits_on_after_pause(Instant now);

    // exchange_hedging.cpp
    Verdict drop_failed(const Facts &facts, std::optional<Failure> listed, Instant now);
    void end_race(Instant now);
    void note_failed_hedge(const Facts &facts, Instant now);

    Ticket ticket_;  // first: the hold queue wakes the request by this address
    Destination to_;
    Upstream *target_;
    Allowance *allowance_;
    Selector selector_;
    Attempt attempt_;
    Rival *rival_ = nullptr;
    std::uint64_t number_on_route_ = 0;  // of the latest attempt
    Instant started_;
    Instant wait_started_;
    Millis waited_{};
    Millis held_for_{};
    std::optional<Failure> last_failure_;
    // Set once failover has moved past a hint, after which no server may be asked twice.
    std::optional<Outcome> passed_hint_;
    std::uint8_t attempts_ = 0;
    std::uint8_t shortage_ = RETRY_NO_SHORTAGE;  // to warn of with the next verdict
    Role role_;
    Stage stage_ = Stage::ready;
    Replay replay_ = Replay::forbidden;
    Outcome outcome_ = Outcome::ok;
    bool is_under_way_ = false;
    bool sent_ = false;
    bool resumes_ = false;  // its reply has begun, so only the remainder of that will do
    bool retries_while_out_ = false;
};

}  // namespace retry
