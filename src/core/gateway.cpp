#include "core/gateway.hpp"

#include <algorithm>
#include <memory>

namespace retry {
namespace {

template <typename T, std::size_t Size>
std::size_t chunks_for(const Registry &registry, std::array<T, Size> Chunk::*) {
    return (registry.slots() + Size - 1) / Size;
}

// The slot at this place, cleared if another name had it.
template <typename T, std::size_t Size>
T &slot(const std::vector<Chunk *> &chunks, std::array<T, Size> Chunk::*slots,
        Registry::Place place) {
    T &found = (chunks[place.index / Size]->*slots)[place.index % Size];
    return place.reused ? *std::construct_at(&found) : found;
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
        route->bind(slot(chunks_, &Chunk::routes, place));
    }
    for (const auto &[server, place] : placed_servers_) {
        server->bind(slot(chunks_, &Chunk::servers, place));
    }
}

void Gateway::attach(std::size_t process, int pid, const retry_worker_t &nginx,
                     Random::result_type seed) {
    worker_.nginx = nginx;
    worker_.hosts = &hosts_;
    worker_.random.seed(seed);

    // The counts of the last process in this slot stand. If it was killed, its waiters are gone.
    for (Chunk *chunk : chunks_) {
        for (std::size_t index = 0; index < slots_per_chunk; ++index) {
            chunk->waiting.at(process * slots_per_chunk + index) = 0;
        }
    }
    for (Upstream &upstream : upstreams_) {
        upstream.attach(process);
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
        for (HoldQueue &queue : route->queues()) {
            next = std::min(next, queue.poll(route->breaker(), worker_.nginx, now));
        }
        return std::ranges::all_of(route->queues(), &HoldQueue::empty);
    });
    return worker_.holding.empty() ? std::nullopt : std::optional{next};
}

std::span<const Process> Gateway::processes() const {
    if (common_ == nullptr) {
        return {};
    }
    return std::span{common_->roster.processes}.first(common_->roster.used);
}

Failures Gateway::retried(const Upstream &upstream) const {
    Failures failures;
    for (const auto *policies : {&upstream.policies(), &roaming_policies_}) {
        for (const Policy *policy : *policies) {
            failures |= policy->when.failures;
        }
    }
    return failures;
}

bool Gateway::is_down(const Upstream &upstream, Instant now) const {
    const auto shows_down = [&](const Breaker &breaker) {
        const auto says_down = [&](const Policy *policy) {
            return policy->holds() && !policy->dry_run &&
                   (breaker.is_down(*policy, now) || breaker.is_out(*policy, now));
        };
        return !breaker.is_calm() && (std::ranges::any_of(upstream.policies(), says_down) ||
                                      std::ranges::any_of(roaming_policies_, says_down));
    };
    const auto is_own_and_down = [&](const HostSlot &host) {
        return host.upstream == upstream.key() && shows_down(host.breaker);
    };
    return std::ranges::any_of(upstream.routes(), shows_down, &Route::breaker) ||
           (dynamic_upstreams_.contains(&upstream) &&
            std::ranges::any_of(common_->hosts, is_own_and_down));
}

}  // namespace retry
