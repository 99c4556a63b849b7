#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/config/policy.hpp"
#include "core/shared/registry.hpp"
#include "core/upstream/allowance.hpp"
#include "core/upstream/worker.hpp"

namespace retry {

// A name that has a budget and metrics, as one process sees it.
class Upstream {
public:
    Upstream(std::string name, Registry::Place place, Worker &worker)
        : worker_(&worker), key_(lease_key(name, 0)), name_(std::move(name)), place_(place) {}

    const std::string &name() const { return name_; }
    std::uint64_t key() const { return key_; }
    Worker &worker() const { return *worker_; }

    // Throws ConfigError if its budget disagrees with that of an earlier one.
    void add_policy(const Policy &policy);
    const std::vector<const Policy *> &policies() const { return policies_; }
    std::vector<Route *> &routes() { return routes_; }
    const std::vector<Route *> &routes() const { return routes_; }

    void bind(const std::vector<Chunk *> &chunks, const Roster &roster);
    void attach(std::size_t process);

    Allowance &allowance() { return allowance_; }
    UpstreamSlot &shared() const { return *slot_; }
    const Tally &ok() const { return ok_; }
    const Tally &waiting() const { return waiting_; }
    const Tally &under_way() const { return under_way_; }
    Pause &pause() const { return slot_->pause; }

    void count_outcome(Outcome outcome) {
        if (outcome == Outcome::ok) [[likely]] {
            ok_.add(1);
        } else {
            ++slot_->outcomes[static_cast<std::size_t>(outcome)];
        }
    }
    void count_retry(Failure reason, Millis delay);
    void count_waiting(int change) { waiting_.add(change); }
    void count_under_way(int change) { under_way_.add(change); }

    // For the lines of requests that give up, each outcome by itself.
    Throttle &refusals(Outcome outcome) { return refusals_[static_cast<std::size_t>(outcome)]; }

private:
    Allowance allowance_;
    Tally ok_;
    Tally waiting_;
    Tally under_way_;
    UpstreamSlot *slot_ = nullptr;
    Worker *worker_;
    std::uint64_t key_;
    std::string name_;
    Registry::Place place_;
    std::vector<const Policy *> policies_;
    std::vector<Route *> routes_;
    std::array<Throttle, outcome_names.size()> refusals_;
};

}  // namespace retry
