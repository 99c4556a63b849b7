// What a request's attempts tell the state that it shares with other requests.

#include "core/request/classify.hpp"
#include "core/request/exchange.hpp"
#include "core/upstream/hosts.hpp"

namespace retry {

// A run-time host can lose its place in the table whenever time has passed.
void Exchange::find_host(bool in_trouble, Instant now) {
    if (to_.host_key != 0) {
        Host *host = worker().hosts->find(to_.host_key, upstream(), in_trouble, now);
        to_.route = host != nullptr ? &host->route : nullptr;
        allowance_ = host != nullptr ? &host->allowance : &upstream().allowance();
    }
}

void Exchange::connected(Instant now) {
    find_host(false, now);
    if (to_.route != nullptr) {
        breaker().note_connection(attempt_.connecting_since, now);
        observe(now);
    }
}

void Exchange::note_success(Instant now) {
    if (now - attempt_.connecting_since >= 1s) {
        find_host(false, now);
    }
    if (to_.route != nullptr) {
        to_.route->load().note_ending(number_on_route_);
        to_.route->record().note_success(now - attempt_.connecting_since, now);
        selector_.note_answer(to_, now);
        if (!breaker().is_calm()) [[unlikely]] {
            breaker().note_success(attempt_.connecting_since, now);
            observe(now);
        }
    }
}

// Tells the breaker what this failure says about the upstream as a whole.
void Exchange::report(const Facts &facts, Failure failure, Hint hint, Instant now) {
    if (to_.route == nullptr || is_dead_pooled(facts)) {
        return;
    }
    if (failure.is_rate_limit() || hint.declined || hint.wait > policy().longest_wait()) {
        // The application is up, and has spoken.
        breaker().note_success(attempt_.connecting_since, now);
        observe(now);
        return;
    }

    breaker().note_failure(failure, to_.route->record().is_mostly_good(), now);

    if (reached_no_server(facts)) {
        const bool has_untried = facts.reach == RETRY_UNCONNECTED && facts.stock.has_tries &&
                                 !selector_.has_started_over();
        if (!has_untried) {
            breaker().note_unreachable(now);
        }
    } else if (facts.reach > RETRY_UNCONNECTED || is_reply(facts)) {
        breaker().note_connection(attempt_.connecting_since, now);
        if (ticket_.first_failed == never) {
            ticket_.first_failed = now;
            to_.route->record().note_failure();
            breaker().note_failed_request(now);
        }
    }
    observe(now);
}

// Logs a change of the upstream's state, unless another request has.
RETRY_RARE void Exchange::observe(Instant now) {
    if (const auto news = breaker().claim_news(policy(), now)) {
        upstream().shared().outages += news->begins_outage ? 1 : 0;
        worker().announce(
            to_.exchange,
            {.change = news->change,
             .upstream = upstream().name(),
             .cause = news->change == Change::up ? "" : breaker().last_failure().name(),
             .duration = news->change == Change::down ? -1ms : news->lasted});
    }
}

}  // namespace retry
