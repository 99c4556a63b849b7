#include "telemetry/scrape.hpp"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <limits>
#include <new>
#include <sstream>

namespace retry {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr std::size_t lines_per_piece = 1000;

enum Family : std::size_t { retries, requests, delays, waiting, down };

struct Heading {
    const char *name;
    const char *help;
    MetricType type;
};

constexpr auto headings = std::to_array<Heading>({
    {"gateway_retries_total", "Retries started.", MetricType::Counter},
    {"gateway_retry_requests_total", "Finished requests, by outcome.", MetricType::Counter},
    {"gateway_retry_delay_seconds", "Waits before retries.", MetricType::Histogram},
    {"gateway_retry_waiting", "Requests waiting for a retry or held.", MetricType::Gauge},
    {"gateway_retry_upstream_down", "1 while the upstream is down or out.", MetricType::Gauge},
});

double seconds(Millis time) {
    return static_cast<double>(time.count()) / 1000;
}

ClientMetric &add_series(MetricFamily &family, const Upstream &upstream) {
    ClientMetric &series = family.metric.emplace_back();
    series.label.reserve(2);
    series.label.push_back({"upstream", upstream.name()});
    return series;
}

void add_counter(MetricFamily &family, const Upstream &upstream, const char *label,
                 std::string_view value, std::uint64_t count) {
    ClientMetric &series = add_series(family, upstream);
    series.label.push_back({label, std::string(value)});
    series.counter.value = static_cast<double>(count);
}

void add_retries(MetricFamily &family, const Upstream &upstream, const Failures &configured) {
    for (std::size_t index = 0; index < Failure::count; ++index) {
        const std::uint64_t count = upstream.shared().retries[index];
        if (count > 0 || configured[index]) {
            add_counter(family, upstream, "reason", Failure{index}.name(), count);
        }
    }
}

void add_requests(MetricFamily &family, const Upstream &upstream) {
    for (std::size_t index = 0; index < outcome_names.size(); ++index) {
        add_counter(family, upstream, "outcome", outcome_names[index],
                    static_cast<Outcome>(index) == Outcome::ok
                        ? upstream.ok().total()
                        : upstream.shared().outcomes[index].load());
    }
}

void add_delays(MetricFamily &family, const Upstream &upstream) {
    const UpstreamSlot &slot = upstream.shared();
    ClientMetric::Histogram &histogram = add_series(family, upstream).histogram;
    histogram.bucket.reserve(slot.delays.size());
    for (std::size_t index = 0; index < slot.delays.size(); ++index) {
        histogram.sample_count += slot.delays[index];
        histogram.bucket.push_back(
            {histogram.sample_count, index < delay_bounds.size()
                                         ? seconds(delay_bounds[index])
                                         : std::numeric_limits<double>::infinity()});
    }
    histogram.sample_sum = seconds(Millis{slot.delay_milliseconds.load()});
}

}  // namespace

Scrape::Scrape(const Gateway &gateway, Instant now) : gateway_(gateway), now_(now) {
    // A worker that was killed while it shut down has no successor to clear its waiters.
    const auto processes = gateway.processes();
    for (std::size_t index = 0; index < processes.size(); ++index) {
        const int pid = processes[index].pid;
        if (pid > 0 && (kill(pid, 0) == 0 || errno != ESRCH)) {
            live_processes_.push_back(index);
        }
    }
}

bool Scrape::done() const {
    return family_ == headings.size();
}

std::size_t Scrape::collect(const Upstream &upstream, MetricFamily &family) const {
    const std::size_t before = family.metric.size();
    switch (family_) {
        case retries:
            add_retries(family, upstream, gateway_.retried(upstream));
            break;
        case requests:
            add_requests(family, upstream);
            break;
        case delays:
            add_delays(family, upstream);
            return delay_bounds.size() + 3;
        case waiting: {
            double &value = add_series(family, upstream).gauge.value;
            for (const std::size_t process : live_processes_) {
                value += static_cast<double>(upstream.waiting().cell(process));
            }
            break;
        }
        default:
            add_series(family, upstream).gauge.value = gateway_.is_down(upstream, now_) ? 1 : 0;
    }
    return family.metric.size() - before;
}

const std::string &Scrape::next() {
    const auto &upstreams = gateway_.upstreams();
    const bool continues_family = upstream_ > 0;

    std::vector<MetricFamily> families;
    for (std::size_t lines = 0; !done() && lines < lines_per_piece;) {
        const Heading &heading = headings[family_];
        MetricFamily &family = families.emplace_back();
        family = {heading.name, heading.help, heading.type, {}};
        while (upstream_ < upstreams.size() && lines < lines_per_piece) {
            lines += collect(upstreams[upstream_++], family);
        }
        if (upstream_ == upstreams.size()) {
            upstream_ = 0;
            ++family_;
        }
    }

    std::ostringstream out;
    prometheus::TextSerializer{}.Serialize(out, families);
    if (!out) {
        throw std::bad_alloc{};
    }

    piece_ = std::move(out).str();
    if (continues_family) {
        // A family's HELP and TYPE lines may appear only once.
        piece_.erase(0, piece_.find('\n', piece_.find('\n') + 1) + 1);
    }
    return piece_;
}

}  // namespace retry
