#pragma once

// Seeded traffic through nginx's workers to application servers, on a simulated clock. A seed gives
// the same traffic with the module and without. A run throws if something that must always hold
// does not: each request is answered once, no write is sent twice, and nobody is left waiting.

#include <optional>

#include "application.hpp"
#include "cluster.hpp"

namespace retry::test {

struct Traffic {
    double per_second = 500;
    Millis takes = 2ms;
    unsigned status = 200;
    double posts = 0;
    bool is_good = true;  // it counts in the figures
    bool is_even = false;
    unsigned burst = 1;
    unsigned clients = 1;
    double leaving = 0;         // the share of clients that leave within 2 s
    bool is_bystander = false;  // for another site of the same nginx, which is healthy
};

struct Scene {
    Config config;
    Millis lasts = 10s;
    std::vector<Traffic> traffic{{}};
    std::vector<Behaviour> servers{{}};  // backups last
    unsigned retry_after = 0;            // on every 503
    Millis read_timeout = 60s;
    Millis patience = 20s;      // of clients, after the traffic has ended
    std::vector<Millis> kills;  // of the first worker
};

// What became of one request.
struct Fate {
    Traffic traffic;
    Millis arrived;
    bool is_post;
    std::size_t client;
    std::size_t worker;
    Millis took{};
    unsigned status = 0;  // 0 if nginx dropped it
    std::size_t server = 0;
    std::string_view outcome;
};

using Selection = std::function<bool(const Fate &)>;

inline Selection arrived(Millis from, Millis to = forever) {
    return [=](const Fate &fate) { return fate.arrived >= from && fate.arrived < to; };
}

struct Results {
    std::vector<Fate> fates;
    std::vector<Millis> connections;  // refused ones too
    unsigned crashes = 0;

    // In per cent of the good requests.
    double served(const Selection &among = arrived(0s)) const;
    // Of the good requests that were served.
    Millis median(const Selection &among = arrived(0s)) const;
    // Of the good requests, served or not.
    Millis slowest(const Selection &among = arrived(0s)) const;
    std::size_t connections_between(Millis from, Millis to) const;
};

Results play(const Scene &scene);

}  // namespace retry::test
