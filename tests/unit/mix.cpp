#include "mix.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

namespace retry::test {
namespace {

constexpr Millis outage_start = 2s;

}  // namespace

Mix Mix::generate(unsigned seed) {
    Random random{seed};
    const auto any = [&]<typename T>(std::initializer_list<T> values) {
        return values.begin()[random() % values.size()];
    };
    using enum Condition;

    Mix mix{.seed = seed,
            .rate = any({10., 30., 100., 300.}),
            .posts = any({0., 0.3, 0.3, 0.8}),
            .servers = any({1U, 1U, 2U, 3U, 8U}),
            .app_workers = any({0U, 1U, 4U, 16U}),
            .sheds = any({false, true}),
            .service_ms = any({5, 50, 500, 2000}),
            .broken = any({0., 0., 0., 0.05, 0.2, 0.6}),
            .slow = any({0., 0., 0., 0.01, 0.05}),
            .slow_ms = any({700, 1500, 4000}),
            .slow_status = any({200U, 504U}),
            .outage = any({up, up, refusing, refusing, unavailable, frozen, dropping_syns}),
            .outage_ms = any({300, 1500, 3000, 8000}),
            .retry_after = any({0U, 0U, 0U, 1U, 30U}),
            .read_timeout_ms = any({500, 1000, 3000, 60'000, 60'000}),
            .nginx_workers = any({1U, 1U, 2U}),
            .worker_connections = any({128U, 512U, 768U, 4096U})};
    mix.spared = any({std::size_t{0}, mix.servers - 1, mix.servers / 2});

    // Good requests take so long that the application is this busy.
    const double load = any({0.3, 0.6, 0.8, 0.95, 1.5});
    if (mix.app_workers > 0) {
        const auto workers = static_cast<double>(mix.servers * mix.app_workers);
        const double mean = 1000 * load * workers / mix.rate;
        mix.service_ms = std::clamp(static_cast<int>(mean - mix.slow * mix.slow_ms), 1, 2000);
    }
    mix.read_timeout_ms = std::max(mix.read_timeout_ms, 3 * mix.service_ms);
    return mix;
}

Scene Mix::scene() const {
    Scene scene{
        .config = {.workers = nginx_workers, .connections = worker_connections, .seed = seed},
        .lasts = 1s * seconds,
        .traffic = {{rate * (1 - broken - slow), Millis{service_ms}, 200, posts},
                    {rate * broken, Millis{service_ms}, 503, posts, false},
                    {rate * slow, Millis{slow_ms}, slow_status, posts, false}},
        .servers = std::vector<Behaviour>(servers, {app_workers, sheds}),
        .retry_after = retry_after,
        .read_timeout = Millis{read_timeout_ms}};
    std::erase_if(scene.traffic, [](const Traffic &traffic) { return traffic.per_second == 0; });
    for (std::size_t index = 0; index < servers - spared; ++index) {
        scene.servers[index].outages = {{outage, outage_start, Millis{outage_ms}}};
    }
    return scene;
}

std::string Mix::settings() const {
    std::ostringstream out;
    out << "seconds=" << seconds << " rate=" << rate << " posts=" << posts << " servers=" << servers
        << " app_workers=" << app_workers << " overflow=" << (sheds ? "shed" : "queue")
        << " service_ms=" << service_ms << " broken=" << broken;
    if (slow > 0) {
        out << " slow=" << slow << " slow_ms=" << slow_ms << " slow_status=" << slow_status;
    }
    if (outage != Condition::up) {
        const std::array names{"none", "refused", "503", "frozen", "syns"};
        out << " outage=" << names.at(static_cast<std::size_t>(outage))
            << " outage_seconds=" << outage_ms / 1e3 << " spared=" << spared;
    }
    out << " retry_after=" << retry_after << " read_timeout=" << read_timeout_ms / 1e3
        << " nginx_workers=" << nginx_workers << " worker_connections=" << worker_connections;
    return out.str();
}

}  // namespace retry::test
