#include "application.hpp"

#include <utility>

namespace retry::test {

Application::Application(Agenda &agenda, Behaviour behaviour)
    : agenda_(agenda), behaviour_(std::move(behaviour)) {
    for (const Outage &outage : behaviour_.outages) {
        agenda_.after(outage.from, [this, outage] { become(outage.condition); });
        if (outage.lasts != forever) {
            agenda_.after(outage.from + outage.lasts, [this] { become(Condition::up); });
        }
    }
}

void Application::serve(Millis takes, unsigned status, Answer answer) {
    if (is_swamped()) {
        ++crashes;
        become(Condition::refusing);
        agenda_.after(1s, [this] { become(Condition::up); });
        answer(0);
    } else if (condition_ == Condition::unavailable || (behaviour_.sheds && is_busy())) {
        answer(503);
    } else {
        queued_.push_back({takes, status, std::move(answer)});
        start_queued();
    }
}

bool Application::is_swamped() {
    recent_arrivals_.push_back(agenda_.now());
    while (recent_arrivals_.front() <= agenda_.now() - 500ms) {
        recent_arrivals_.pop_front();
    }
    return behaviour_.crash_rate > 0 && 2 * recent_arrivals_.size() > behaviour_.crash_rate;
}

void Application::become(Condition condition) {
    condition_ = condition;
    if (condition == Condition::refusing) {
        for (const auto &[number, job] : std::exchange(running_, {})) {
            job.answer(0);
        }
        for (const Job &job : std::exchange(queued_, {})) {
            job.answer(0);
        }
    }
    for (const std::size_t number : std::exchange(finished_while_frozen_, {})) {
        finish(number);
    }
    start_queued();
}

void Application::start_queued() {
    while (condition_ != Condition::frozen && !queued_.empty() && !is_busy()) {
        agenda_.after(queued_.front().takes, [this, number = started_] { finish(number); });
        running_.emplace(started_++, std::move(queued_.front()));
        queued_.pop_front();
    }
}

void Application::finish(std::size_t number) {
    if (condition_ == Condition::frozen) {
        finished_while_frozen_.push_back(number);
    } else if (const auto job = running_.extract(number)) {
        job.mapped().answer(job.mapped().status);
        start_queued();
    }
}

}  // namespace retry::test
