#pragma once

#include <functional>
#include <map>

#include "core/time.hpp"

namespace retry::test {

// What is going to happen, in order. Times count from the start of the run.
class Agenda {
public:
    explicit Agenda(Instant &clock) : clock_(clock), start_(clock) {}

    Millis now() const { return clock_ - start_; }
    void after(Millis delay, std::function<void()> event) {
        events_.emplace(clock_ + delay, std::move(event));
    }

    void run() {
        while (!events_.empty()) {
            const auto event = events_.extract(events_.begin());
            clock_ = event.key();
            event.mapped()();
        }
    }

private:
    Instant &clock_;
    Instant start_;
    std::multimap<Instant, std::function<void()>> events_;
};

}  // namespace retry::test
