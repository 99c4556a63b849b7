#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace retry {

// Gives each name a slot of shared memory, the same one in every configuration.
class Registry {
public:
    struct Place {
        std::size_t index;
        bool reused;  // it holds what another name left there
    };

    // The registry of the next configuration. A slot is freed once no running process knows it.
    Registry successor(std::uint64_t oldest_running) const;

    Place place(const std::string &name);

    std::uint64_t generation() const { return generation_; }
    std::size_t slots() const { return slots_; }

private:
    struct Entry {
        std::size_t index;
        std::uint64_t last_generation;
    };

    std::uint64_t generation_ = 1;
    std::size_t slots_ = 0;
    std::unordered_map<std::string, Entry> entries_;
    std::vector<std::size_t> free_;
};

}  // namespace retry
