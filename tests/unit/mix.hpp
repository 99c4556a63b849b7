#pragma once

// A scene made of the settings that "bench/run mix" takes, so that nginx can replay it.

#include "simulation.hpp"

namespace retry::test {

struct Mix {
    static Mix generate(unsigned seed);

    Scene scene() const;
    // The arguments for "bench/run mix".
    std::string settings() const;

    unsigned seed = 1;
    int seconds = 20;
    double rate = 100;
    double posts = 0.3;
    std::size_t servers = 1;
    std::size_t app_workers = 0;
    bool sheds = false;
    int service_ms = 5;
    double broken = 0;
    double slow = 0;
    int slow_ms = 1500;
    unsigned slow_status = 200;
    Condition outage = Condition::up;
    int outage_ms = 3000;
    std::size_t spared = 0;
    unsigned retry_after = 0;
    int read_timeout_ms = 60'000;
    std::size_t nginx_workers = 1;
    std::size_t worker_connections = 768;
};

}  // namespace retry::test
