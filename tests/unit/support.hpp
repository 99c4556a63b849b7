#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <iterator>
#include <memory>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "core/config/directives.hpp"
#include "core/gateway.hpp"
#include "core/request/exchange.hpp"
#include "core/text.hpp"

namespace retry::test {

inline constexpr Instant start{1'000'000ms};

// The part of nginx's syntax that the tests use.
inline retry_msec_t parse_time(retry_text_t time) {
    const std::string_view whole = view(time);
    const std::string_view digits = whole.substr(0, whole.find_first_not_of("0123456789"));
    const std::string_view unit = whole.substr(digits.size());
    const auto number = parse_whole(digits);
    if (!number || (unit != "ms" && unit != "s" && !unit.empty())) {
        return -1;
    }
    return static_cast<retry_msec_t>(*number) * (unit == "ms" ? 1 : 1000);
}

// "retry_max 2; retry_hold on"
inline Policy policy_of(const std::string &configuration) {
    Policy policy;
    std::istringstream lines{configuration};
    for (std::string line; std::getline(lines, line, ';');) {
        std::istringstream in{line};
        const std::vector<std::string> words{std::istream_iterator<std::string>{in}, {}};
        if (!words.empty()) {
            const std::vector<std::string_view> arguments{words.begin() + 1, words.end()};
            apply_directive(policy, words[0], arguments, parse_time);
        }
    }
    return policy;
}

// Zeroed like shared memory, and as lazily.
template <typename T>
class Zeroed {
public:
    T &operator*() const {
        void *place = memory_.get();
        std::size_t size = sizeof(T) + alignof(T);
        return *static_cast<T *>(std::align(alignof(T), sizeof(T), place, size));
    }
    T *operator->() const { return &**this; }

private:
    std::unique_ptr<void, decltype(&std::free)> memory_{std::calloc(1, sizeof(T) + alignof(T)),
                                                        std::free};
};

// Workers that share the upstream "api".
class Cluster {
public:
    explicit Cluster(const std::string &configuration = "", std::size_t workers = 1,
                     unsigned seed = 1)
        : policy_(policy_of(configuration)), gateways_(workers) {
        for (std::size_t index = 0; index < workers; ++index) {
            gateways_[index].upstream("api").add_policy(policy_);
            gateways_[index].add_chunk(*chunk_);
            gateways_[index].attach(index, getpid(), 100'000, seed + index);
        }
    }

    Gateway &worker(std::size_t index = 0) { return gateways_[index]; }
    Upstream &upstream(std::size_t worker = 0) { return gateways_[worker].upstream("api"); }
    Health &health() { return upstream().shared().health; }

    // Ready to send, and not yet admitted.
    Request request(Instant now, std::size_t worker = 0, bool idempotent = false) {
        Request request{policy_, upstream(worker)};
        request.start(idempotent, now);
        return request;
    }

private:
    Zeroed<Chunk> chunk_;
    Policy policy_;
    std::deque<Gateway> gateways_;
};

// An attempt that was sent, to the only server.
inline Facts ended(int ending, std::string_view method = "GET", std::string_view path = "/") {
    return {.ending = ending,
            .sent = true,
            .client_method = text(method),
            .method = text(method),
            .path = text(path),
            .protocol = RETRY_OTHER_PROTOCOL,
            .server = text("server")};
}

inline Facts refused(std::string_view method = "GET") {
    Facts facts = ended(RETRY_ERROR, method);
    facts.sent = false;
    return facts;
}

}  // namespace retry::test
