#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "core/time.hpp"

namespace retry {

// Of times, in shared memory. The last bucket is for those above every bound.
template <const auto &Bounds>
struct Histogram {
    static constexpr const auto &bounds = Bounds;

    void add(Millis time) {
        ++buckets[static_cast<std::size_t>(std::ranges::lower_bound(bounds, time) -
                                           bounds.begin())];
        milliseconds += static_cast<std::uint64_t>(time.count());
    }

    std::array<std::atomic<std::uint64_t>, Bounds.size() + 1> buckets;
    std::atomic<std::uint64_t> milliseconds;
};

}  // namespace retry
