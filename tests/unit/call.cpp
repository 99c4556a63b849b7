#include "call.hpp"

#include <algorithm>
#include <utility>

namespace retry::test {
namespace {

retry_text_t text_of(std::string_view view) {
    return {view.data(), view.size()};
}

retry_text_t find_header(void *ending, retry_text_t name) {
    const auto &headers = static_cast<const Ending *>(ending)->headers;
    const auto found = headers.find(std::string_view{name.data, name.size});
    return found == headers.end() ? retry_text_t{} : text_of(found->second);
}

// Each request has a list of its own, in which nothing is benched.
Peers addresses_of(const std::string &host, std::size_t count) {
    Peers addresses;
    while (!host.empty() && addresses.size() < count) {
        addresses.push_back({.address = std::to_string(addresses.size()), .max_fails = 0});
    }
    return addresses;
}

}  // namespace

Call::Call(Cluster &cluster, Request wanted)
    : request(std::move(wanted)),
      cluster_(cluster),
      worker_(cluster.worker(request.worker)),
      addresses_(addresses_of(request.host, cluster.config.servers)),
      peers_(request.host.empty() ? worker_.peers : addresses_),
      balancer_(peers_, cluster.config.balancer == RETRY_KEEPS_CLIENT
                            ? std::optional{request.client}
                            : std::nullopt) {}

retry_msec_t Call::now() const {
    worker_.enter();
    return (cluster_.now + worker_.ahead).time_since_epoch().count();
}

// Facts

retry_server_t Call::listed(std::size_t server) const {
    const auto last = std::find(visits_.rbegin(), visits_.rend(), server);
    const auto position = static_cast<std::size_t>(visits_.rend() - last);
    return {.handle = &peers_[server],
            .address = text_of(peers_[server].address),
            .tried = position == 0                   ? RETRY_NEVER
                     : position <= first_of_attempt_ ? RETRY_IN_EARLIER_ATTEMPT
                                                     : RETRY_IN_THIS_ATTEMPT,
            .standing = peers_[server].standing(second())};
}

bool Call::may_fail_over(const Ending &ending) const {
    const bool is_listed = ending.kind == RETRY_REPLY
                               ? cluster_.config.next_upstream.contains(ending.status)
                               : ending.kind != RETRY_INVALID_HEADER;
    return has_connection_ && is_listed && (ending.reach != RETRY_SENT || request.method != "POST");
}

retry_facts_t Call::gather(const Ending &ending) {
    const auto visit_all = [](void *list, retry_visitor_pt visit, void *visitor) {
        const Call &call = *static_cast<Call *>(list);
        for (std::size_t index = 0; index < call.peers_.size(); ++index) {
            if (const retry_server_t server = call.listed(index); !visit(visitor, &server)) {
                break;
            }
        }
    };
    retry_facts_t facts{
        .ending = {ending.kind, ending.status},
        .reach = ending.reach,
        .pooled = has_connection_ && is_pooled_ && ending.kind != RETRY_REPLY,
        .expired = ending.expired,
        .request = {.client_method = text_of(request.method),
                    .method = text_of(request.method),
                    .protocol = RETRY_HTTP1,
                    .head = text_of(request.method)},
        .stock = {.may_fail_over = may_fail_over(ending), .has_tries = balancer_.tries > 1},
        .servers = {visit_all, this}};
    if (has_connection_ && ending.kind == RETRY_REPLY) {
        facts.reply = {
            .header = find_header, .headers = const_cast<Ending *>(&ending), .length = -1};
    }
    if (request.adjust) {
        request.adjust(facts);
    }
    return facts;
}

retry_facts_t Call::gather_for_outage() {
    const retry_ending_t outage = retry_exchange_outage(exchange());
    return gather({outage.kind, outage.status, RETRY_NO_SERVER});
}

// An attempt

Verdict Call::start() {
    if (is_stock()) {
        return connect(RETRY_PROCEED);
    }
    const bool has_host = !request.host.empty();
    retry_exchange_init(exchange(), worker_.policy, has_host ? worker_.dynamic : worker_.upstream,
                        false);
    retry_exchange_start(exchange(), request.idempotent, now());
    if (has_host) {
        retry_exchange_host(exchange(), text_of(request.host), 80, now());
    } else {
        retry_exchange_route(exchange(), worker_.route);
    }
    return attempt();
}

Verdict Call::attempt() {
    first_of_attempt_ = visits_.size();
    if (!retry_exchange_is_clear(exchange())) {
        const retry_facts_t facts = gather_for_outage();
        const Verdict verdict = retry_exchange_admit(exchange(), &facts, now());
        if (verdict.action != RETRY_PROCEED) {
            return note(verdict);
        }
    }

    plan_ = retry_exchange_begin(exchange(), now());
    if (plan_.restores_servers) {
        std::ranges::for_each(peers_, [](Peer &peer) { peer.fails = 0; });
    }
    if (plan_.starts_over) {
        balancer_.start();
    }
    balancer_.tries = std::max<std::size_t>(balancer_.tries, 1);
    return connect(RETRY_PROCEED);
}

Verdict Call::connect(retry_action_t action) {
    is_pooled_ = request.pool != RETRY_NEW_CONNECTION;
    if (const auto server = is_stock() ? balancer_.get(second()) : choose_server()) {
        visits_.push_back(*server);
        has_connection_ = true;
        return {action};
    }
    const Verdict verdict = judge({RETRY_ERROR, 502, RETRY_NO_SERVER});
    balancer_.tries = 0;
    return verdict;
}

std::optional<std::size_t> Call::choose_server() {
    const auto offer_of = [&](std::size_t server) {
        retry_server_t offer = listed(server);
        const bool has_choice = peers_.size() > 1 && cluster_.config.balancer != RETRY_FOREIGN;
        offer.handle = has_choice ? offer.handle : nullptr;
        return offer;
    };

    auto server = balancer_.get(second());
    retry_server_t offer = server ? offer_of(*server) : retry_server_t{};
    if (server &&
        retry_exchange_take(exchange(), offer.handle, offer.address, request.pool, now())) {
        return server;
    }

    for (const retry_facts_t facts = gather_for_outage();; server = balancer_.get(second())) {
        offer = server ? offer_of(*server) : retry_server_t{};
        const retry_choice_t choice = retry_exchange_choose(exchange(), server ? &offer : nullptr,
                                                            request.pool, &facts, now());
        const std::size_t tries = balancer_.tries;
        switch (choice.move) {
            case RETRY_TAKE_UNPOOLED:
                is_pooled_ = false;
                return server;
            case RETRY_TAKE:
            case RETRY_GO_WITHOUT:
                return server;
            case RETRY_SKIP:
                balancer_.free(server.value_or(0), false, second());
                balancer_.tries = tries;
                break;
            case RETRY_RESCAN:
                balancer_.start();
                balancer_.tries = tries;
                break;
            case RETRY_UNBENCH:
                unbench(choice);
                [[fallthrough]];
            case RETRY_START_OVER:
                balancer_.start();
                break;
        }
    }
}

void Call::unbench(const retry_choice_t &choice) {
    std::size_t seen = 0;
    for (Peer &peer : peers_) {
        if (peer.standing(second()) == RETRY_BENCHED &&
            (seen++ + choice.benched - choice.first) % choice.benched < choice.count) {
            peer.checked = peer.accessed = 0;
        }
    }
}

void Call::connected() {
    if (plan_.reports_connection && !is_pooled_) {
        plan_.reports_connection = false;
        retry_exchange_connected(exchange(), now());
    }
}

bool Call::gives_way() {
    if (is_stock() || !retry_exchange_may_give_way(exchange())) {
        return false;
    }
    const retry_facts_t facts = gather(never_connected);
    return retry_exchange_gives_way(exchange(), &facts, now());
}

// The balancer follows one connection at a time, so it hears that the first has ended well.
Verdict Call::hedge() {
    const retry_facts_t facts = gather(timed_out);
    const Verdict verdict = retry_exchange_hedge(exchange(), &facts, &rival_, now());
    if (verdict.action == RETRY_HEDGE) {
        release(false);
        attempt();
    }
    return verdict;
}

void Call::swap() {
    retry_exchange_swap(exchange());
}

Millis Call::clock(retry_clock_t change) {
    return Millis{retry_exchange_clock(exchange(), change, now())};
}

// Its ending

Verdict Call::judge(const Ending &ending) {
    status_ = ending.status;
    const bool is_reply = ending.kind == RETRY_REPLY;
    const bool fails_over = may_fail_over(ending) && balancer_.tries > 1;
    const Verdict of_nginx{.action = fails_over ? RETRY_FAILOVER : RETRY_PASS,
                           .blames = !is_reply || (fails_over && ending.status != 404)};
    if (is_stock()) {
        return of_nginx;
    }

    const retry_facts_t facts = gather(ending);
    const bool trailers_only = facts.request.protocol == RETRY_HTTP2 && facts.reply.length == 0;
    if (is_reply && retry_exchange_accept(exchange(), ending.status, trailers_only, now())) {
        return {RETRY_PASS};
    }
    Verdict verdict = retry_exchange_judge(exchange(), &facts, now());
    if (is_reply && verdict.action == RETRY_FAILOVER) {
        verdict.blames = of_nginx.blames;
    }
    return note(verdict);
}

Verdict Call::end(const Ending &ending) {
    const Verdict verdict = judge(ending);
    release(verdict.blames);
    if (verdict.action != RETRY_FAILOVER) {
        return verdict;
    }

    balancer_.tries = std::max<std::size_t>(balancer_.tries, 1);
    if (!is_stock()) {
        plan_.time_limit = clock(RETRY_CLOCK_RESTART).count();
    }
    Verdict next = connect(RETRY_FAILOVER);
    next.blames = verdict.blames;
    return next;
}

void Call::release(bool failed) {
    if (std::exchange(has_connection_, false)) {
        balancer_.free(server(), failed, second());
    }
}

Verdict Call::note(const Verdict &verdict) {
    status_ = verdict.action == RETRY_DESCRIBE ? 503
              : verdict.action == RETRY_FAIL   ? verdict.status
                                               : status_;
    return verdict;
}

void Call::finish() {
    if (!is_stock()) {
        retry_exchange_finish(exchange(), now());
    }
}

void Call::cut() {
    const Ending header = reply(200);
    const retry_facts_t facts = gather(header);
    retry_exchange_break(exchange(), RETRY_ERROR, &facts, 0, nullptr, now());
}

Verdict Call::abandon(bool client_left) {
    release(false);
    status_ = client_left ? 499 : 500;
    return is_stock()
               ? Verdict{RETRY_PASS}
               : retry_exchange_abandon(
                     exchange(), client_left ? RETRY_CLIENT_LEFT : RETRY_INTERNAL_ERROR, now());
}

// Waiting

void Call::wake(retry_exchange_t *exchange) {
    reinterpret_cast<Exchange *>(exchange)->call->on_wake();
}

Verdict Call::resume() {
    const retry_facts_t facts = gather_for_outage();
    const Verdict verdict = retry_exchange_resume(exchange(), &facts, now());
    return verdict.action == RETRY_PROCEED ? attempt() : note(verdict);
}

retry_progress_t Call::progress() const {
    return is_stock() ? retry_progress_t{} : retry_exchange_progress(&exchange_.state, now());
}

std::string_view Call::outcome() const {
    const retry_text_t outcome = progress().outcome;
    return {outcome.data, outcome.size};
}

}  // namespace retry::test
