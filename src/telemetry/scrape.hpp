#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/gateway.hpp"
#include "telemetry/report.hpp"

namespace prometheus {
struct MetricFamily;
}

namespace retry {

// The metrics in Prometheus's text format.
class Scrape final : public retry_report_s {
public:
    Scrape(const Gateway &gateway, Instant now);

    bool done() const override;
    const std::string &next() override;

private:
    // Returns how many lines that adds.
    std::size_t collect(const Upstream &upstream, prometheus::MetricFamily &family) const;
    std::size_t collect(const Server &server, prometheus::MetricFamily &family) const;

    const Gateway &gateway_;
    Instant now_;
    std::vector<std::size_t> live_processes_;
    std::size_t family_ = 0;
    std::size_t item_ = 0;  // an upstream or a server
    std::string piece_;
};

}  // namespace retry
