#pragma once

// A model of nginx's round robin and hash balancers. All weights are 1.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "retry/retry.h"

namespace retry::test {

struct Peer {
    std::string address;
    bool is_backup = false;
    unsigned max_fails = 1;
    unsigned max_conns = 0;

    unsigned fails = 0;
    unsigned conns = 0;
    std::int64_t checked = 0;  // in seconds, like accessed
    std::int64_t accessed = 0;
    int current_weight = 0;
    int effective_weight = 1;

    retry_standing_t standing(std::int64_t second) const;
};

// One worker's list, backups last.
using Peers = std::vector<Peer>;

// What the balancer keeps for one request.
class Balancer {
public:
    // With a key, it hashes.
    Balancer(Peers &peers, std::optional<std::size_t> key) : peers_(&peers), key_(key) { start(); }

    void start();
    std::optional<std::size_t> get(std::int64_t second);
    void free(std::size_t server, bool failed, std::int64_t second);

    std::size_t tries = 0;

private:
    bool is_usable(std::size_t server, std::int64_t second) const;
    std::optional<std::size_t> by_hash(std::int64_t second) const;
    std::optional<std::size_t> by_weight(std::int64_t second);

    Peers *peers_;
    std::optional<std::size_t> key_;
    std::vector<bool> tried_;
    bool uses_backups_ = false;
};

}  // namespace retry::test
