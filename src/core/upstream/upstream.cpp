#include "core/upstream/upstream.hpp"

#include <algorithm>
#include <memory>

#include "core/config/directives.hpp"
#include "core/text.hpp"

namespace retry {

void Upstream::add_policy(const Policy &policy) {
    if (!policies_.empty() && policy.budget != policies_.front()->budget) {
        throw ConfigError(
            fmt::format(R"(locations that share upstream "{}" must agree on "retry_budget"; )"
                        R"(use "retry_name" to give one of them an identity of its own)",
                        name_));
    }
    if (policies_.empty() || policies_.back() != &policy) {
        policies_.push_back(&policy);
    }
}

void Upstream::bind(const std::vector<Chunk *> &chunks, const Roster &roster) {
    Chunk &chunk = *chunks[place_.index / slots_per_chunk];
    const std::size_t index = place_.index % slots_per_chunk;

    slot_ = &chunk.upstreams[index];
    allowance_.bind(slot_->balances);
    allowance_.requests().bind(chunk.requests, index, roster);
    ok_.bind(chunk.ok, index, roster);
    waiting_.bind(chunk.waiting, index, roster);

    if (place_.reused) {
        std::construct_at(slot_);
        allowance_.requests().clear();
        ok_.clear();
        waiting_.clear();
    }
}

void Upstream::attach(std::size_t process) {
    allowance_.requests().attach(process);
    ok_.attach(process);
    waiting_.attach(process);
}

void Upstream::count_retry(Failure reason, Millis delay) {
    const auto bucket = std::ranges::lower_bound(delay_bounds, delay) - delay_bounds.begin();
    ++slot_->retries[reason.index()];
    ++slot_->delays[static_cast<std::size_t>(bucket)];
    slot_->delay_milliseconds += static_cast<std::uint64_t>(delay.count());
}

}  // namespace retry
