#include "core/upstream/selector.hpp"

#include <algorithm>

#include "core/upstream/hosts.hpp"

namespace retry {
namespace {

// Each skip costs a run of the balancer. Past the first limit only a forbidden server is skipped;
// the second is for a balancer that keeps offering the same one.
constexpr std::uint16_t most_skips_for_preference = 64;
constexpr std::uint16_t most_skips = 20'000;

constexpr std::size_t most_benched_per_attempt = 10;
constexpr Millis shortest_silence = 1s;

RETRY_RARE void blame(const Destination &to, Server &server, ServerHealth::Failures failures,
                      std::string_view cause, Instant now) {
    if (!server.is_alone() &&
        server.health().note(failures, to.route->record(), to.policy->backoff.base, now)) {
        to.upstream->worker().announce(to.exchange,
                                       {Change::avoided, server.group(), server.address(), cause});
    }
}

RETRY_RARE void restore(const Destination &to, Server &server, Instant now) {
    if (const auto avoided = server.health().note_success(now)) {
        to.upstream->worker().announce(
            to.exchange, {Change::restored, server.group(), server.address(), {}, *avoided});
    }
}

bool keeps_clients(const Destination &to) {
    return to.route->balancer() == RETRY_KEEPS_CLIENT;
}

// A frozen server fails nothing until nginx's timeouts fire, so its silence has to count.
void check_silence(const Destination &to, Server &server, Instant now) {
    const Millis silence = server.silence();
    const Record &record = to.route->record();
    // The longest time is that of long polls, if there are any.
    if (silence >= shortest_silence && !keeps_clients(to) &&
        silence >= std::max(10 * record.usual_time(), 2 * record.longest_time())) [[unlikely]] {
        blame(to, server, server.take_unanswered(), "no_answer", now);
    }
}

}  // namespace

void Selector::begin_attempt(bool is_repeat, bool untried_only) {
    round_ = {.is_repeat = is_repeat, .may_start_over = is_repeat && !untried_only};
    current_ = nullptr;
    if (is_pinned()) {
        // The plan makes the balancer start over.
        memory_ = Memory::started_over;
        round_.may_start_over = false;
    }
}

Server *Selector::find(const Destination &to, const retry_server_t &server, Instant now) const {
    if (server.handle == nullptr || to.route == nullptr) {
        return nullptr;
    }
    Group *group = to.route->group();
    if (group != nullptr && !group->resolves()) [[likely]] {
        return group->find(server.handle);
    }

    Hosts &hosts = *to.upstream->worker().hosts;
    const std::string_view address = view(server.address);
    if (group == nullptr) {
        return hosts.find_address(to.host_key, to.upstream->name(), address, now);
    }
    const auto written = group->servers().find(address);
    return written != group->servers().end()
               ? &written->second
               : hosts.find_address(lease_key(group->name(), 0), group->name(), address, now);
}

void Selector::use(Server *server, Instant now) {
    // A reply that nginx fails over from, such as a 404, is a good one.
    leave_server(stay_ == Stay::answered ? Server::Result::ok : Server::Result::unknown);
    current_ = server;
    round_.has_connected = true;
    round_.rescans = 0;
    if (server != nullptr) {
        server->note_request(now);
        stay_ = Stay::asked;
    }
}

void Selector::leave_server(Server::Result result) {
    if (stay_ != Stay::over) {
        current_->note_end(result, std::exchange(stay_, Stay::over) == Stay::answered);
    }
}

Selector Selector::for_hedge(const Destination &to) const {
    Selector hedge = *this;
    // A session may live on the first attempt's server.
    if ((keeps_clients(to) || to.policy->servers == ServerChoice::same) && has_choice()) {
        hedge.bond_ = Bond::pinned;
        hedge.bound_ = current_;
    }
    hedge.stay_ = Stay::over;
    hedge.memory_ = std::max(memory_, Memory::rescanned);
    return hedge;
}

bool Selector::take(const Destination &to, const retry_server_t &offer,
                    retry_connection_t connection, Instant now) {
    if (connection == RETRY_POOLED_TOO_LONG || (connection == RETRY_POOLED && avoids_pool_)) {
        return false;
    }
    Server *server = find(to, offer, now);
    if (server != nullptr && !server->is_alone()) {
        check_silence(to, *server, now);
        if (round_.is_repeat || memory_ != Memory::whole || server->health().is_avoided() ||
            server->pause().is_set()) {
            return false;
        }
    }
    use(server, now);
    return true;
}

retry_choice_t Selector::choose(const Destination &to, const retry_server_t *offer,
                                retry_connection_t connection, const retry_server_list_t &servers,
                                Terms terms, Instant now) {
    if (offer == nullptr) {
        return look_further(to, servers, terms, now);
    }

    Server *server = find(to, *offer, now);
    if (server != nullptr && !server->is_alone() &&
        should_skip(to, *server, *offer, servers, terms, now)) {
        ++round_.skips;
        return {RETRY_SKIP};
    }
    use(server, now);
    // A hedge is only bound for its first connection, so that a dead server can still be left.
    if (is_pinned() && to.policy->servers != ServerChoice::same) {
        bond_ = Bond::none;
    }

    const bool is_risky = connection == RETRY_POOLED_TOO_LONG && !terms.replayable;
    const bool unpools = connection != RETRY_NEW_CONNECTION && (avoids_pool_ || is_risky);
    return {unpools ? RETRY_TAKE_UNPOOLED : RETRY_TAKE};
}

Selector::Rank Selector::rank(const Destination &to, const Server *server, retry_tried_t tried,
                              Terms terms, Instant now) const {
    if (tried == RETRY_IN_THIS_ATTEMPT) {
        return round_.rescans > 0 || is_pinned() ? Rank::forbidden : Rank::just_tried;
    }
    if (server != nullptr && server->pause().is_on(now)) {
        return Rank::forbidden;
    }
    if (is_pinned()) {
        return server == bound_ ? Rank::best : Rank::forbidden;
    }
    if ((server == bound_ && hint_left(now) > 0ms) || (tried && terms.untried_only)) {
        return Rank::forbidden;
    }

    const bool minds_health = server != nullptr && to.policy->servers == ServerChoice::healthy;
    if (minds_health && server->health().is_avoided()) {
        return Rank::avoided;
    }
    if (tried) {
        return Rank::tried;
    }
    // This is how a retry finds a backup while every other server fails.
    const bool begins_retry = round_.is_repeat && !round_.has_connected;
    return minds_health && begins_retry && server->health().is_suspect() ? Rank::suspect
                                                                         : Rank::best;
}

bool Selector::has_better(const Destination &to, Rank than, const retry_server_list_t &servers,
                          Terms terms, Instant now) const {
    bool found = false;
    for_each_server(servers, [&](const retry_server_t &server) {
        found = server.standing == RETRY_LIVE &&
                rank(to, find(to, server, now), server.tried, terms, now) < than;
        return !found;
    });
    return found;
}

bool Selector::should_skip(const Destination &to, Server &server, const retry_server_t &offer,
                           const retry_server_list_t &servers, Terms terms, Instant now) {
    to.upstream->worker().notice_end({&server.pause(), server.group(), server.address()},
                                     to.exchange, now);

    // An address may be listed twice, and a balancer with its memory knows best what is untried.
    const retry_tried_t tried = memory_ == Memory::whole ? RETRY_NEVER : offer.tried;
    const Rank offered = rank(to, &server, tried, terms, now);

    if (offered == Rank::forbidden) {
        // A paused server counts as one that is restarting.
        round_.withheld =
            round_.withheld || (tried != RETRY_IN_THIS_ATTEMPT && !server.pause().is_on(now));
        return round_.skips < most_skips;
    }
    if (offered == Rank::best || round_.rescans > 1 || round_.skips >= most_skips_for_preference) {
        return false;
    }
    if (offered == Rank::avoided && !round_.is_repeat &&
        server.health().claim_test(terms.replayable, now)) {
        return false;
    }
    // Once the balancer has started over, it takes the servers in turn by itself.
    return (offered != Rank::tried || !round_.has_connected) &&
           has_better(to, offered, servers, terms, now);
}

// The balancer has nothing left to offer.
retry_choice_t Selector::look_further(const Destination &to, const retry_server_list_t &servers,
                                      Terms terms, Instant now) {
    forget_server();
    current_ = nullptr;

    if (std::exchange(round_.may_start_over, false)) {
        memory_ = Memory::started_over;
        return {RETRY_START_OVER};
    }
    // The balancer takes a skipped server for a tried one. The second time, any will do.
    if (round_.skips > 0 && round_.rescans < 2 && !is_pinned()) {
        ++round_.rescans;
        memory_ = std::max(memory_, Memory::rescanned);
        return {RETRY_RESCAN};
    }
    return unbench(to, servers, terms, now);
}

// nginx would fail every request until a benched server's fail_timeout is over.
retry_choice_t Selector::unbench(const Destination &to, const retry_server_list_t &servers,
                                 Terms terms, Instant now) {
    retry_choice_t choice{RETRY_UNBENCH};
    for_each_server(servers, [&](const retry_server_t &server) {
        round_.withheld = round_.withheld || server.standing == RETRY_FULL;
        if (server.standing == RETRY_BENCHED && is_pinned() && find(to, server, now) == bound_) {
            choice.first = choice.benched;
            choice.count = 1;
        }
        choice.benched += server.standing == RETRY_BENCHED ? 1 : 0;
        return true;
    });

    const bool is_allowed = choice.benched > 0 && terms.may_unbench && !terms.untried_only &&
                            !round_.unbenched && to.route != nullptr;
    if (is_allowed && !is_pinned() && !round_.withheld &&
        (terms.is_probe || to.route->claim_benched_servers(to.policy->backoff.base, now))) {
        choice.count = std::min(choice.benched, most_benched_per_attempt);
        choice.first = to.route->breaker().take_turns(choice.count) % choice.benched;
    }
    if (!is_allowed || choice.count == 0) {
        return {RETRY_GO_WITHOUT};
    }
    round_.unbenched = true;
    memory_ = Memory::started_over;
    return choice;
}

void Selector::note_answer(const Destination &to, Instant now) {
    if (stay_ != Stay::asked) {
        return;
    }
    stay_ = Stay::answered;
    current_->note_answer();

    const ServerHealth &health = current_->health();
    const bool mends = !health.is_calm() && !health.cuts_replies();
    to.route->record().note_answer(mends);
    if (mends) [[unlikely]] {
        restore(to, *current_, now);
    }
    if (first_failed_ != nullptr && first_failed_ != current_) [[unlikely]] {
        blame(to, *std::exchange(first_failed_, nullptr), {1, now, false}, first_failure_.name(),
              now);
    }
}

void Selector::note_failure(const Destination &to, Failure failure, Instant now) {
    leave_server(Server::Result::failed);
    if (current_ == nullptr || to.route == nullptr) {
        return;
    }

    // Or a URL that fails everywhere would move every session off its server.
    if (!keeps_clients(to)) {
        blame(to, *current_, {1, now, false}, failure.name(), now);
    } else if (first_failed_ == nullptr) {
        first_failed_ = current_;
        first_failure_ = failure;
    }
}

void Selector::note_end_of_reply(const Destination &to, bool cut, Instant now) {
    leave_server(cut ? Server::Result::failed : Server::Result::ok);
    if (current_ == nullptr || to.route == nullptr) {
        return;
    }

    const ServerHealth &health = current_->health();
    if (cut && !keeps_clients(to)) {
        blame(to, *current_, {1, now, true}, "cut", now);
    } else if (!cut && !health.is_calm() && health.cuts_replies()) {
        restore(to, *current_, now);
    }
}

void Selector::pin(const Destination &to) {
    if (to.policy->servers == ServerChoice::same && has_choice()) {
        bond_ = Bond::pinned;
        bound_ = current_;
    }
}

bool Selector::confine_hint(const Destination &to, Millis wait, const retry_server_list_t &servers,
                            Instant now) {
    // A hint from a second server is the service's.
    if (!is_steering(to) || (bond_ == Bond::hinted && bound_ != current_)) {
        return false;
    }

    bool has_other = false;
    for_each_server(servers, [&](const retry_server_t &server) {
        const Server *other = find(to, server, now);
        has_other = server.standing == RETRY_LIVE && other != nullptr && other != current_ &&
                    !other->health().is_avoided() && !other->pause().is_on(now);
        return !has_other;
    });
    if (has_other) {
        bond_ = Bond::hinted;
        bound_ = current_;
        hinted_until_ = now + wait + 1ms;
    }
    return has_other;
}

Millis Selector::hint_left(Instant now) const {
    return bond_ == Bond::hinted ? std::max(hinted_until_ - now, 0ms) : 0ms;
}

bool Selector::has_healthy_untried(const Destination &to, const retry_server_list_t &servers,
                                   Instant now) const {
    bool found = false;
    for_each_server(servers, [&](const retry_server_t &listed) {
        const Server *server = find(to, listed, now);
        found = listed.standing == RETRY_LIVE && listed.tried == RETRY_NEVER && server != nullptr &&
                server->health().is_calm() && !server->pause().is_on(now);
        return !found;
    });
    return found;
}

}  // namespace retry
