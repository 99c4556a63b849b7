#pragma once

// A model of one application server. Like most, it goes on with work that nobody waits for.

#include <deque>
#include <vector>

#include "agenda.hpp"

namespace retry::test {

enum class Condition { up, refusing, unavailable, frozen, dropping_syns };

struct Outage {
    Condition condition;
    Millis from;
    Millis lasts = forever;
};

struct Behaviour {
    std::size_t workers = 0;  // 0 is no limit
    bool sheds = false;       // it answers 503 instead of queueing
    std::vector<Outage> outages;
    std::size_t crash_rate = 0;  // more requests a second make it restart
};

class Application {
public:
    // Called with a status, or with 0 if the connection breaks.
    using Answer = std::function<void(unsigned status)>;

    Application(Agenda &agenda, Behaviour behaviour);

    Condition condition() const { return condition_; }
    void serve(Millis takes, unsigned status, Answer answer);

    unsigned crashes = 0;

private:
    struct Job {
        Millis takes;
        unsigned status;
        Answer answer;
    };

    bool is_busy() const { return behaviour_.workers > 0 && running_.size() >= behaviour_.workers; }
    bool is_swamped();
    void become(Condition condition);
    void start_queued();
    void finish(std::size_t number);

    Agenda &agenda_;
    Behaviour behaviour_;
    Condition condition_ = Condition::up;
    std::deque<Job> queued_;
    std::map<std::size_t, Job> running_;
    std::size_t started_ = 0;
    std::vector<std::size_t> finished_while_frozen_;
    std::deque<Millis> recent_arrivals_;
};

}  // namespace retry::test
