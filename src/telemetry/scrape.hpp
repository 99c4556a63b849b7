#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/gateway.hpp"

namespace prometheus {
struct MetricFamily;
}

namespace retry {

// The metrics in Prometheus's text format, in pieces, so that the worker can serve between them.
class Scrape {
public:
    Scrape(const Gateway &gateway, Instant now);

    bool done() const;
    // Valid until the next call.
    const std::string &next();

private:
    // Returns how many lines that adds.
    std::size_t collect(const Upstream &upstream, prometheus::MetricFamily &family) const;

    const Gateway &gateway_;
    Instant now_;
    std::vector<std::size_t> live_processes_;
    std::size_t family_ = 0;
    std::size_t upstream_ = 0;
    std::string piece_;
};

}  // namespace retry
