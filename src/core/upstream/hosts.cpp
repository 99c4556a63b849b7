#include "core/upstream/hosts.hpp"

namespace retry {
namespace {

// After this long, a host's budget has expired and an address's avoidance has run out.
constexpr Millis host_lease = 10s;
constexpr Millis address_lease = 60s;
// Leases are renewed once a second, so a host in steady use is never this quiet.
constexpr Millis quiet_moment = 2s;

}  // namespace

void Hosts::attach(std::size_t process) {
    hosts_ = std::vector<Host>(max_hosts);
    for (std::size_t index = 0; index < max_hosts; ++index) {
        Host &host = hosts_[index];
        host.route.bind(common_->hosts[index].breaker);
        host.allowance.bind(common_->hosts[index].balances);
        host.allowance.requests().bind(common_->host_requests, index, common_->roster);
        host.allowance.requests().attach(process);
    }
    addresses_.resize(max_addresses);
}

Host *Hosts::find(std::uint64_t key, const Upstream &upstream, bool in_trouble, Instant now) {
    auto place = common_->host_leases.find(key, now);
    if (!place) [[unlikely]] {
        place = common_->host_leases.take(
            key, in_trouble ? quiet_moment : host_lease,
            [&](std::size_t index) { return !common_->hosts[index].breaker.is_active(now); },
            [&](std::size_t index) {
                common_->hosts[index].balances.slow.reset();
                common_->hosts[index].upstream = upstream.key();
            },
            now);
    }
    if (!place) {
        return nullptr;
    }

    Host &host = hosts_[*place];
    if (host.key != key) {
        host.key = key;
        host.route.record() = {};
        host.route.hedges() = {};
    }
    return &host;
}

Server *Hosts::find_address(std::uint64_t owner, std::string_view upstream,
                            std::string_view address, Instant now) {
    const std::uint64_t key = lease_key(address, owner);
    auto place = common_->address_leases.find(key, now);
    if (!place) {
        place = common_->address_leases.take(
            key, address_lease, [](std::size_t) { return true; },
            [&](std::size_t index) { common_->addresses[index].health.note_success(now); }, now);
    }
    if (!place) {
        return nullptr;
    }

    Address &known = addresses_[*place];
    if (known.key != key) {
        known = {key};
        known.server.bind(common_->addresses[*place]);
        known.server.set_names(
            upstream, {known.text.data(), address.copy(known.text.data(), known.text.size())});
    }
    return &known.server;
}

}  // namespace retry
