#include "simulation.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "call.hpp"

namespace retry::test {
namespace {

constexpr Millis connect_timeout = 60s;

void require(bool holds, const char *rule) {
    if (!holds) {
        throw std::logic_error{rule};
    }
}

// From 0 to 1. The standard's distributions differ between libraries.
double fraction(Random &random) {
    return std::ldexp(static_cast<double>(random() >> 11), -53);
}

Config config_of(const Scene &scene) {
    Config config = scene.config;
    config.servers = scene.servers.size() - config.backups;
    return config;
}

class Simulation {
public:
    explicit Simulation(const Scene &scene)
        : scene_(scene),
          cluster_(config_of(scene)),
          agenda_(cluster_.now),
          is_polling_(scene.config.workers) {
        for (const Behaviour &behaviour : scene.servers) {
            servers_.emplace_back(agenda_, behaviour);
        }
        Random random{scene.config.seed};
        for (const Traffic &traffic : scene.traffic) {
            plan(traffic, random);
        }
        for (const Millis time : scene.kills) {
            agenda_.after(time, [this] { kill_first_worker(); });
        }
        agenda_.after(scene.lasts + scene.patience,
                      [this] { std::ranges::for_each(clients_, [&](Client &c) { leave(c); }); });
    }

    Results run() {
        agenda_.run();
        require(scene_.config.is_stock ||
                    cluster_.metric(R"(gateway_retry_waiting{upstream="api"})") == 0,
                "nobody is left waiting");
        for (const Client &client : clients_) {
            results_.fates.push_back(client.fate);
        }
        for (const Application &server : servers_) {
            results_.crashes += server.crashes;
        }
        return std::move(results_);
    }

private:
    struct Client {
        Fate fate;
        std::unique_ptr<Call> call;
        std::size_t connections = 0;  // 0 before it comes and once it has ended
        unsigned step = 0;            // events of earlier steps are void
        unsigned sends = 0;
        bool is_held = false;
    };

    void plan(const Traffic &traffic, Random &random) {
        const double gap = 1000 * traffic.burst / traffic.per_second;
        const auto next = [&] { return gap * (traffic.is_even ? 1 : -std::log(fraction(random))); };

        for (double time = traffic.is_even ? 0 : next();
             time < static_cast<double>(scene_.lasts.count());) {
            for (unsigned count = 0; count < traffic.burst; ++count) {
                Client &client = clients_.emplace_back();
                client.fate = {traffic, Millis{std::llround(time)},
                               fraction(random) < traffic.posts, random() % traffic.clients,
                               random() % scene_.config.workers};
                agenda_.after(client.fate.arrived, [this, &client] { arrive(client); });
                if (fraction(random) < traffic.leaving) {
                    agenda_.after(client.fate.arrived + Millis{random() % 2000},
                                  [this, &client] { leave(client); });
                }
            }
            time += next();
        }
    }

    template <typename Event>
    void in_this_step(Client &client, Millis delay, Event event) {
        agenda_.after(delay, [&client, event, step = client.step] {
            if (step == client.step) {
                event();
            }
        });
    }

    // One of the worker's connections is the client's, and one the attempt's.
    bool keep_connections(Client &client, std::size_t count) {
        std::size_t &free = cluster_.worker(client.fate.worker).room.free_connections;
        if (free + client.connections < count) {
            return false;
        }
        free += std::exchange(client.connections, count);
        free -= count;
        return true;
    }

    void arrive(Client &client) {
        const Fate &fate = client.fate;
        if (fate.traffic.is_bystander && keep_connections(client, 2)) {
            in_this_step(client, fate.traffic.takes, [this, &client] { answer(client, 200); });
        } else if (!fate.traffic.is_bystander && keep_connections(client, 1)) {
            client.call =
                std::make_unique<Call>(cluster_, Request{.method = fate.is_post ? "POST" : "GET",
                                                         .worker = fate.worker,
                                                         .client = fate.client});
            client.call->on_wake = [this, &client] {
                require(std::exchange(client.is_held, false), "only a held request is woken");
                wait(client, 0ms);
            };
            carry_out(client, client.call->start());
        }
    }

    void carry_out(Client &client, const Verdict &verdict) {
        ++client.step;
        client.is_held = verdict.action == RETRY_HOLD;

        if (verdict.action == RETRY_PROCEED || verdict.action == RETRY_FAILOVER) {
            connect(client);
        } else if (verdict.action == RETRY_WAIT || client.is_held) {
            keep_connections(client, 1);
            wait(client, Millis{verdict.delay});
            if (client.is_held && !is_polling_[client.fate.worker]) {
                poll(client.fate.worker, 1ms);
            }
        } else {
            answer(client, client.call->status());
        }
    }

    void connect(Client &client) {
        Call &call = *client.call;
        if (!keep_connections(client, 2)) {
            call.abandon(false);
            answer(client, 500);
            return;
        }
        results_.connections.push_back(agenda_.now());
        client.fate.server = call.server();

        const auto expire = [this, &client, sends = client.sends] {
            const retry_reach_t reach = client.sends == sends ? RETRY_UNCONNECTED : RETRY_SENT;
            carry_out(client, client.call->end({RETRY_TIMEOUT, 504, reach, true}));
        };
        if (call.time_limit() >= 0ms) {
            in_this_step(client, call.time_limit(), expire);
        }
        in_this_step(client, Millis{RETRY_SLOW_CONNECTION},
                     [&client, expire, sends = client.sends] {
                         if (client.sends == sends && client.call->gives_way()) {
                             expire();
                         }
                     });
        send_syn(client, 0ms);
    }

    // The kernel repeats a SYN after 1 s, 3 s, 7 s and so on.
    void send_syn(Client &client, Millis elapsed) {
        const Condition condition = servers_[client.fate.server].condition();
        if (condition == Condition::refusing) {
            end_after(client, 0ms, refused);
        } else if (condition != Condition::dropping_syns) {
            send(client);
        } else if (const Millis next = 2 * elapsed + 1s; next < connect_timeout) {
            in_this_step(client, next - elapsed, [=, this, &client] { send_syn(client, next); });
        } else {
            end_after(client, connect_timeout - elapsed, never_connected);
        }
    }

    void send(Client &client) {
        require(++client.sends == 1 || !client.fate.is_post, "a write is sent once");
        client.call->connected();
        end_after(client, scene_.read_timeout, timed_out);

        const Traffic &traffic = client.fate.traffic;
        servers_[client.fate.server].serve(traffic.takes, traffic.status,
                                           [this, &client, step = client.step](unsigned status) {
                                               if (step == client.step) {
                                                   end_after(client, 1ms, ending_of(status));
                                               }
                                           });
    }

    Ending ending_of(unsigned status) const {
        if (status == 503 && scene_.retry_after > 0) {
            return reply(status, {{"retry-after", std::to_string(scene_.retry_after)}});
        }
        return status == 0 ? reset : reply(status);
    }

    void end_after(Client &client, Millis delay, const Ending &ending) {
        in_this_step(client, delay,
                     [this, &client, ending] { carry_out(client, client.call->end(ending)); });
    }

    void wait(Client &client, Millis delay) {
        ++client.step;
        in_this_step(client, delay, [this, &client] { carry_out(client, client.call->resume()); });
    }

    void poll(std::size_t worker, Millis delay) {
        is_polling_[worker] = delay >= 0ms;
        if (delay >= 0ms) {
            agenda_.after(delay, [this, worker] { poll(worker, cluster_.poll(worker)); });
        }
    }

    void answer(Client &client, unsigned status) {
        require(client.connections > 0, "a request is answered once");
        if (client.call) {
            client.call->finish();
        }
        client.fate.status = status;
        client.fate.took = agenda_.now() - client.fate.arrived;
        client.fate.outcome = client.call ? client.call->outcome() : "";
        keep_connections(client, 0);
        client.call.reset();
        ++client.step;
    }

    void leave(Client &client) {
        if (client.call) {
            client.call->abandon(true);
            answer(client, 499);
        }
    }

    void kill_first_worker() {
        for (Client &client : clients_) {
            if (client.fate.worker == 0 && client.connections > 0) {
                answer(client, 0);
            }
        }
        cluster_.respawn(0);
    }

    const Scene &scene_;
    Cluster cluster_;
    Agenda agenda_;
    std::deque<Application> servers_;
    std::deque<Client> clients_;
    std::vector<bool> is_polling_;
    Results results_;
};

}  // namespace

Results play(const Scene &scene) {
    return Simulation{scene}.run();
}

}  // namespace retry::test
