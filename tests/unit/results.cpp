#include <algorithm>

#include "simulation.hpp"

namespace retry::test {
namespace {

std::vector<Millis> sorted_times(const Results &results, const Selection &among, bool only_served) {
    std::vector<Millis> times;
    for (const Fate &fate : results.fates) {
        if (fate.traffic.is_good && among(fate) && (fate.status == 200 || !only_served)) {
            times.push_back(fate.took);
        }
    }
    std::ranges::sort(times);
    return times;
}

}  // namespace

double Results::served(const Selection &among) const {
    const std::size_t all = std::max<std::size_t>(sorted_times(*this, among, false).size(), 1);
    return 100.0 * static_cast<double>(sorted_times(*this, among, true).size()) /
           static_cast<double>(all);
}

Millis Results::median(const Selection &among) const {
    const std::vector<Millis> times = sorted_times(*this, among, true);
    return times.empty() ? forever : times[times.size() / 2];
}

Millis Results::slowest(const Selection &among) const {
    const std::vector<Millis> times = sorted_times(*this, among, false);
    return times.empty() ? 0ms : times.back();
}

std::size_t Results::connections_between(Millis from, Millis to) const {
    return std::ranges::count_if(connections, [&](Millis at) { return at >= from && at < to; });
}

}  // namespace retry::test
