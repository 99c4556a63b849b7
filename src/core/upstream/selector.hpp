#pragma once

#include <cstdint>

#include "core/upstream/route.hpp"
#include "retry/exchange.h"

namespace retry {

// Where a request goes, and under which policy.
struct Destination {
    retry_exchange_t *exchange;
    const Policy *policy;
    Upstream *upstream;
    Route *route = nullptr;      // null while nothing is to be learned or remembered
    std::uint64_t host_key = 0;  // of a run-time host
};

// Which server each of a request's connections goes to. nginx's balancer makes offers, and this
// takes or skips them; it also tells each server's health how the connection ended.
class Selector {
public:
    // What the request allows in one choice.
    struct Terms {
        bool replayable;
        bool untried_only;
        bool may_unbench;
        bool is_probe;
    };

    void begin_attempt(bool is_repeat, bool untried_only);

    bool take(const Destination &to, const retry_server_t &offer, retry_connection_t connection,
              Instant now);
    retry_choice_t choose(const Destination &to, const retry_server_t *offer,
                          retry_connection_t connection, const retry_server_list_t &servers,
                          Terms terms, Instant now);

    void note_answer(const Destination &to, Instant now);
    void note_failure(const Destination &to, Failure failure, Instant now);
    void note_end_of_reply(const Destination &to, bool cut, Instant now);
    // The connection has ended in a way that says nothing of its server.
    void forget_server() { leave_server(Server::Result::unknown); }

    // The selector of a hedge, which has a balancer of its own.
    Selector for_hedge(const Destination &to) const;

    // Later connections are new ones. Returns whether that is news.
    bool leave_pool() { return !std::exchange(avoids_pool_, true); }

    // With "retry_servers same", keeps the request on the current server.
    void pin(const Destination &to);
    bool is_pinned() const { return bond_ == Bond::pinned; }
    // Whether the hint binds only the current server, because the request can go to another.
    bool confine_hint(const Destination &to, Millis wait, const retry_server_list_t &servers,
                      Instant now);
    // What is left of such a hint.
    Millis hint_left(Instant now) const;

    bool is_steering(const Destination &to) const {
        return has_choice() && to.policy->servers == ServerChoice::healthy;
    }
    bool has_healthy_untried(const Destination &to, const retry_server_list_t &servers,
                             Instant now) const;
    // The balancer is out of tries, but servers of earlier attempts may take a connection.
    bool may_go_back() const { return round_.may_start_over && has_choice(); }
    bool has_started_over() const { return memory_ == Memory::started_over; }
    bool is_trying_benched() const { return round_.unbenched; }
    // In this attempt a server was left out that may be up.
    bool has_withheld_server() const { return round_.withheld; }

private:
    // The lower, the better.
    enum class Rank : std::uint8_t { best, suspect, tried, avoided, just_tried, forbidden };
    // What the balancer still knows of the servers that the request has tried.
    enum class Memory : std::uint8_t { whole, rescanned, started_over };
    // How far the request has come with the current server.
    enum class Stay : std::uint8_t { over, asked, answered };
    enum class Bond : std::uint8_t { none, hinted, pinned };

    // Of one attempt.
    struct Round {
        std::uint16_t skips = 0;
        std::uint8_t rescans = 0;  // for one connection
        bool is_repeat = false;
        bool has_connected = false;
        bool may_start_over = false;
        bool unbenched = false;
        bool withheld = false;
    };

    bool has_choice() const { return current_ != nullptr && !current_->is_alone(); }
    void leave_server(Server::Result result);
    Server *find(const Destination &to, const retry_server_t &server, Instant now) const;
    void use(Server *server, Instant now);
    Rank rank(const Destination &to, const Server *server, retry_tried_t tried, Terms terms,
              Instant now) const;
    bool has_better(const Destination &to, Rank than, const retry_server_list_t &servers,
                    Terms terms, Instant now) const;
    bool should_skip(const Destination &to, Server &server, const retry_server_t &offer,
                     const retry_server_list_t &servers, Terms terms, Instant now);
    retry_choice_t look_further(const Destination &to, const retry_server_list_t &servers,
                                Terms terms, Instant now);
    retry_choice_t unbench(const Destination &to, const retry_server_list_t &servers, Terms terms,
                           Instant now);

    Server *current_ = nullptr;
    Server *first_failed_ = nullptr;  // where clients are kept, blamed once another makes it good
    Server *bound_ = nullptr;
    Instant hinted_until_;
    Round round_;
    Failure first_failure_;
    Memory memory_ = Memory::whole;
    Stay stay_ = Stay::over;
    Bond bond_ = Bond::none;
    bool avoids_pool_ = false;
};

}  // namespace retry
