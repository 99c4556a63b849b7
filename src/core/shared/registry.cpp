#include "core/shared/registry.hpp"

namespace retry {

Registry Registry::successor(std::uint64_t oldest_running) const {
    Registry next = *this;
    ++next.generation_;
    for (const auto &[name, entry] : entries_) {
        if (entry.last_generation < oldest_running) {
            next.entries_.erase(name);
            next.free_.push_back(entry.index);
        }
    }
    return next;
}

Registry::Place Registry::place(const std::string &name) {
    const auto [position, is_new] = entries_.try_emplace(name);
    Entry &entry = position->second;
    entry.last_generation = generation_;

    const bool reused = is_new && !free_.empty();
    if (reused) {
        entry.index = free_.back();
        free_.pop_back();
    } else if (is_new) {
        entry.index = slots_++;
    }
    return {entry.index, reused};
}

}  // namespace retry
