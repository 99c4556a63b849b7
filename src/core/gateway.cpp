#include "core/gateway.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <memory>

namespace retry {
namespace {

template <typename T, std::size_t Size>
std::size_t chunks_for(const Registry &registry, std::array<T, Size> Chunk::*) {
    return (registry.slots() + Size - 1) / Size;
}

}  // namespace

Gateway::Gateway(const Gateway &previous, std::span<const std::size_t> running) {
    // A process that has yet to attach shows an older generation than its own, which is safe.
    std::uint64_t oldest = previous.upstream_places_.generation();
    for (const std::size_t process : running) {
        oldest = std::min<std::uint64_t>(oldest,
                                         previous.common_->roster.processes.at(process).generation);
    }
    upstream_places_ = previous.upstream_places_.successor(oldest);
    route_places_ = previous.route_places_.successor(oldest);
    server_places_ = previous.server_places_.successor(oldest);
}

Upstream &Gateway::upstream(std::string_view name) {
    if (const auto known = by_name_.find(name); known != by_name_.end()) {
        return *known->second;
    }
    const std::string owned{name};
    Upstream &added = upstreams_.emplace_back(owned, upstream_places_.place(owned), worker_);
    by_name_.emplace(added.name(), &added);
    return added;
}

Upstream &Gateway::dynamic_upstream(const Policy &policy) {
    Upstream &found = upstream(policy.name.empty() ? "_dynamic" : policy.name);
    if (!policy.name.empty()) {
        found.add_policy(policy);
    } else if (std::ranges::find(roaming_policies_, &policy) == roaming_policies_.end()) {
        roaming_policies_.push_back(&policy);
    }
    dynamic_upstreams_.insert(&found);
    needs_hosts_ = true;
    return found;
}

Group &Gateway::add_group(const retry_group_facts_t &facts) {
    Group &group = groups_.emplace_back(facts);
    for (auto &[address, server] : group.servers()) {
        placed_servers_.push_back({&server, server_places_.place(group.name() + ' ' + address)});
    }
    needs_hosts_ = needs_hosts_ || group.resolves();
    return group;
}

Route &Gateway::route(Upstream &upstream, Group &group) {
    const auto [position, is_new] = routes_.try_emplace({&upstream, &group}, upstream, group);
    Route &route = position->second;
    if (is_new) {
        // Other servers get another breaker, which old workers don't report to.
        placed_routes_.push_back(
            {&route, route_places_.place(upstream.name() + ' ' + group.version())});
        upstream.routes().push_back(&route);
    }
    return route;
}

std::size_t Gateway::zones_needed() const {
    return 1 + std::max({chunks_for(upstream_places_, &Chunk::upstreams),
                         chunks_for(route_places_, &Chunk::routes),
                         chunks_for(server_places_, &Chunk::servers)});
}

void Gateway::add_zone(void *memory) {
    if (common_ == nullptr) {
        common_ = static_cast<Common *>(memory);
    } else {
        chunks_.push_back(static_cast<Chunk *>(memory));
    }
    if (1 + chunks_.size() == zones_needed()) {
        bind();
    }
}

void Gateway::bind() {
    hosts_.bind(*common_);
    for (Upstream &upstream : upstreams_) {
        upstream.bind(chunks_, common_->roster);
    }
    for (const auto &[route, place] : placed_routes_) {
        Breaker &breaker =
            chunks_[place.index / slots_per_chunk]->routes[place.index % slots_per_chunk];
        route->bind(place.reused ? *std::construct_at(&breaker) : breaker);
    }
    for (const auto &[server, place] : placed_servers_) {
        server->bind(chunks_, place, common_->roster);
    }
}

void Gateway::attach(std::size_t process, int pid, const retry_worker_t &nginx,
                     Random::result_type seed) {
    worker_.nginx = nginx;
    worker_.hosts = &hosts_;
    worker_.random.seed(seed);

    // The counts of the last process in this slot stand. If it was killed, its requests are gone.
    for (Chunk *chunk : chunks_) {
        chunk->waiting.clear(process);
        chunk->under_way.clear(process);
        chunk->server_under_way.clear(process);
    }
    for (Upstream &upstream : upstreams_) {
        upstream.attach(process);
    }
    for (const auto &[server, place] : placed_servers_) {
        server->attach(process);
    }
    for (Group &group : groups_) {
        group.attach();
    }
    if (needs_hosts_) {
        hosts_.attach(process);
    }

    Roster &roster = common_->roster;
    roster.processes[process].pid = pid;
    roster.processes[process].generation = upstream_places_.generation();
    std::size_t used = roster.used;
    while (used <= process && !roster.used.compare_exchange_weak(used, process + 1)) {
    }
}

std::optional<Millis> Gateway::poll(Instant now) {
    Millis next = forever;
    std::erase_if(worker_.holding, [&](Route *route) {
        const Record &record = route->record();
        const auto usual_time =
            record.last_success() != never ? std::optional{record.usual_time()} : std::nullopt;
        for (HoldQueue &queue : route->queues()) {
            next = std::min(
                next, queue.poll(route->breaker(), worker_.nginx, route->load(), usual_time, now));
        }
        return std::ranges::all_of(route->queues(), &HoldQueue::empty);
    });
    std::erase_if(worker_.pauses, [&](const auto &entry) {
        const Paused &paused = entry.second;
        worker_.notice_end(paused, nullptr, now);
        next = std::min(next, paused.pause->is_on(now) ? paused.pause->until() - now : forever);
        return !paused.pause->is_on(now);
    });
    return worker_.holding.empty() && worker_.pauses.empty() ? std::nullopt : std::optional{next};
}

std::vector<std::size_t> Gateway::live_processes() const {
    std::vector<std::size_t> live;
    for (std::size_t index = 0; common_ != nullptr && index < common_->roster.used; ++index) {
        const int pid = common_->roster.processes[index].pid;
        if (pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH)) {
            live.push_back(index);
        }
    }
    return live;
}

Failures Gateway::retried(const Upstream &upstream) const {
    Failures failures;
    for (const auto *policies : {&upstream.policies(), &roaming_policies_}) {
        for (const Policy *policy : *policies) {
            failures |= policy->when.failures;
            failures[Failure::hedge.index()] =
                failures[Failure::hedge.index()] || policy->hedge.enabled;
        }
    }
    return failures;
}

std::optional<Condition> Gateway::outage(const Upstream &upstream, Instant now) const {
    std::optional<Condition> worst;
    const auto look_at = [&](const Breaker &breaker) {
        for (const auto *policies : {&upstream.policies(), &roaming_policies_}) {
            for (const Policy *policy : *policies) {
                if (breaker.is_calm() || !policy->holds() || policy->dry_run) {
                    continue;
                }
                if (breaker.is_out(*policy, now)) {
                    worst = {"out", breaker.failing_since()};
                } else if (!worst && breaker.is_down(*policy, now)) {
                    worst = {"down", breaker.failing_since()};
                }
            }
        }
    };

    for (const Route *route : upstream.routes()) {
        look_at(route->breaker());
    }
    for (std::size_t index = 0; dynamic_upstreams_.contains(&upstream) && index < max_hosts;
         ++index) {
        if (common_->hosts[index].upstream == upstream.key()) {
            look_at(common_->hosts[index].breaker);
        }
    }
    return worst;
}

Condition Gateway::condition(const Upstream &upstream, Instant now) const {
    if (upstream.pause().is_on(now)) {
        return {"paused", upstream.pause().since()};
    }
    Instant up_since = upstream.pause().until();
    for (const Route *route : upstream.routes()) {
        up_since = std::max(up_since, route->breaker().up_since());
    }
    return outage(upstream, now).value_or(Condition{"up", up_since});
}

}  // namespace retry
