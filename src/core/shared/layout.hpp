#pragma once

// The layout of shared memory. All zeros is a valid start, and pages cost nothing until used.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/config/failure.hpp"
#include "core/outcome.hpp"
#include "core/shared/histogram.hpp"
#include "core/shared/lease_table.hpp"
#include "core/upstream/breaker.hpp"
#include "core/upstream/budget.hpp"
#include "core/upstream/pause.hpp"
#include "core/upstream/server_health.hpp"

namespace retry {

using Counter = std::atomic<std::uint64_t>;
static_assert(Counter::is_always_lock_free && std::atomic<Instant>::is_always_lock_free);

inline constexpr std::size_t max_processes = 1024;
inline constexpr std::size_t slots_per_chunk = 256;
inline constexpr std::size_t servers_per_chunk = 512;
inline constexpr std::size_t max_hosts = 1024;
inline constexpr std::size_t max_addresses = 4096;

inline constexpr auto delay_bounds =
    std::to_array<Millis>({10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s, 2500ms, 5s, 10s});
inline constexpr auto hold_bounds =
    std::to_array<Millis>({100ms, 250ms, 500ms, 1s, 2500ms, 5s, 10s, 30s, 60s});

struct Process {
    std::atomic<int> pid;
    Counter generation;  // of the configuration that it runs
};

struct Roster {
    std::atomic<std::size_t> used;
    std::array<Process, max_processes> processes;
};

// A row of counters for each process, which only that process writes.
template <std::size_t Size>
struct alignas(64) Cells : std::array<Counter, Size * max_processes> {
    void clear(std::size_t process) {
        for (std::size_t index = 0; index < Size; ++index) {
            this->at(process * Size + index) = 0;
        }
    }
};

struct Balances {
    Budget budget;
    SlowBalance slow;
};

// What all workers write for one upstream. A healthy request only reads it.
struct UpstreamSlot {
    Balances balances;
    alignas(64) Pause pause;
    alignas(64) std::array<Counter, outcome_names.size()> outcomes;
    Histogram<delay_bounds> delays;
    Histogram<hold_bounds> holds;
    Counter outages;
    Counter hedges_won;
    std::array<Counter, Failure::count> retries;
};

// The same for a host that is only known at run time.
struct HostSlot {
    Balances balances;
    Breaker breaker;
    Counter upstream;  // the key of the name that its metrics stand under
};

struct ServerSlot {
    ServerHealth health;
    Pause pause;
    Counter failed;
};

// The first zone.
struct Common {
    Roster roster;
    LeaseTable<max_hosts> host_leases;
    std::array<HostSlot, max_hosts> hosts;
    Cells<max_hosts> host_requests;
    LeaseTable<max_addresses> address_leases;
    std::array<ServerSlot, max_addresses> addresses;
};

// Each further zone. nginx can't resize one, so a larger configuration gets more.
struct Chunk {
    std::array<UpstreamSlot, slots_per_chunk> upstreams;
    Cells<slots_per_chunk> requests;
    Cells<slots_per_chunk> ok;
    Cells<slots_per_chunk> waiting;
    Cells<slots_per_chunk> under_way;
    std::array<Breaker, slots_per_chunk> routes;
    std::array<ServerSlot, servers_per_chunk> servers;
    Cells<servers_per_chunk> server_ok;
    Cells<servers_per_chunk> server_under_way;
};

}  // namespace retry
