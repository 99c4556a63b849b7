#pragma once

#include <cstdint>
#include <unordered_set>
#include <utility>

#include "core/time.hpp"
#include "core/upstream/room.hpp"

namespace retry {

class Hosts;
class Route;

// Lets one line a second through.
class Throttle {
public:
    // How many events a line written now stands for; 0 if none is due.
    std::uint32_t count(Instant now) {
        ++unreported_;
        if (now < next_line_) {
            return 0;
        }
        next_line_ = now + 1s;
        return std::exchange(unreported_, 0);
    }

private:
    Instant next_line_;
    std::uint32_t unreported_ = 0;
};

// What the upstreams of one process have in common.
struct Worker {
    retry_worker_t nginx{};
    Hosts *hosts = nullptr;
    Random random;
    std::uint32_t held = 0;
    std::unordered_set<Route *> holding;
    Throttle shortages;

    Room room() const { return Room{nginx.room()}; }
};

}  // namespace retry
