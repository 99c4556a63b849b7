#include "balancer.hpp"

#include <algorithm>

namespace retry::test {
namespace {

constexpr std::int64_t fail_timeout = 10;

}  // namespace

retry_standing_t Peer::standing(std::int64_t second) const {
    if (max_fails > 0 && fails >= max_fails && second - checked <= fail_timeout) {
        return RETRY_BENCHED;
    }
    return max_conns > 0 && conns >= max_conns ? RETRY_FULL : RETRY_LIVE;
}

void Balancer::start() {
    tries = peers_->size();
    tried_.assign(peers_->size(), false);
    uses_backups_ = false;
}

// nginx takes no note of what an only server has done.
bool Balancer::is_usable(std::size_t server, std::int64_t second) const {
    const Peer &peer = (*peers_)[server];
    return peer.is_backup == uses_backups_ && (!tried_[server] || peers_->size() == 1) &&
           peer.standing(second) == RETRY_LIVE;
}

std::optional<std::size_t> Balancer::by_hash(std::int64_t second) const {
    for (std::size_t step = 0; key_ && step < peers_->size(); ++step) {
        if (const std::size_t server = (*key_ + step) % peers_->size(); is_usable(server, second)) {
            return server;
        }
    }
    return std::nullopt;
}

std::optional<std::size_t> Balancer::by_weight(std::int64_t second) {
    Peer *best = nullptr;
    int total = 0;
    for (std::size_t server = 0; server < peers_->size(); ++server) {
        if (Peer &peer = (*peers_)[server]; is_usable(server, second)) {
            peer.current_weight += peer.effective_weight;
            total += peer.effective_weight;
            peer.effective_weight = 1;
            best = best == nullptr || peer.current_weight > best->current_weight ? &peer : best;
        }
    }
    if (best == nullptr) {
        return std::nullopt;
    }
    best->current_weight -= total;
    return best - peers_->data();
}

std::optional<std::size_t> Balancer::get(std::int64_t second) {
    auto server = key_ ? by_hash(second) : by_weight(second);
    if (!server && peers_->back().is_backup) {
        uses_backups_ = true;
        server = by_weight(second);
    }
    if (server) {
        Peer &peer = (*peers_)[*server];
        tried_[*server] = true;
        peer.checked = second - peer.checked > fail_timeout ? second : peer.checked;
        ++peer.conns;
    }
    return server;
}

void Balancer::free(std::size_t server, bool failed, std::int64_t second) {
    Peer &peer = (*peers_)[server];
    --peer.conns;
    tries -= std::min<std::size_t>(tries, 1);

    if (failed && peers_->size() > 1) {
        ++peer.fails;
        peer.accessed = peer.checked = second;
        peer.effective_weight = peer.max_fails == 1 ? 0 : peer.effective_weight;
    } else if (peer.accessed < peer.checked) {
        peer.fails = 0;
    }
}

}  // namespace retry::test
