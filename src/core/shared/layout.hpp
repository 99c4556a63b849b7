#pragma once

// The layout of shared memory. All zeros is a valid start, and pages cost nothing until used.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/config/failure.hpp"
#include "core/outcome.hpp"
#include "core/shared/lease_table.hpp"
#include "core/upstream/breaker.hpp"
#include "core/upstream/budget.hpp"
#include "core/upstream/servers.hpp"

namespace retry {

using Counter = std::atomic<std::uint64_t>;
static_assert(Counter::is_always_lock_free && std::atomic<Instant>::is_always_lock_free);

inline constexpr std::size_t max_processes = 1024;
inline constexpr std::size_t slots_per_chunk = 256;
inline constexpr std::size_t max_hosts = 1024;
inline constexpr std::size_t max_addresses = 4096;

inline constexpr auto delay_bounds =
    std::to_array<Millis>({10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s, 2500ms, 5s, 10s});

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
struct alignas(64) Cells : std::array<Counter, Size * max_processes> {};

struct Balances {
    Budget budget;
    SlowBalance slow;
};

// What all workers write for one upstream. A healthy request only reads it.
struct UpstreamSlot {
    Balances balances;
    alignas(64) std::array<Counter, outcome_names.size()> outcomes;
    std::array<Counter, delay_bounds.size() + 1> delays;
    Counter delay_milliseconds;
    std::array<Counter, Failure::count> retries;
};

// The same for a host that is only known at run time.
struct HostSlot {
    Balances balances;
    Breaker breaker;
    Counter upstream;  // the key of the name that its metrics stand under
};

// The first zone.
struct Common {
    Roster roster;
    LeaseTable<max_hosts> host_leases;
    std::array<HostSlot, max_hosts> hosts;
    Cells<max_hosts> host_requests;
    LeaseTable<max_addresses> address_leases;
    std::array<ServerHealth, max_addresses> addresses;
};

// Each further zone. nginx can't resize one, so a larger configuration gets more.
struct Chunk {
    std::array<UpstreamSlot, slots_per_chunk> upstreams;
    Cells<slots_per_chunk> requests;
    Cells<slots_per_chunk> ok;
    Cells<slots_per_chunk> waiting;
    std::array<Breaker, slots_per_chunk> routes;
    std::array<ServerHealth, 4 * slots_per_chunk> servers;
};

}  // namespace retry
