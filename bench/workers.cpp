#include "workers.hpp"

#include <utility>

namespace bench {

void Workers::submit(double seconds, std::function<void()> done) {
    queued_.push_back({seconds, std::move(done)});
    start_queued();
}

void Workers::thaw() {
    frozen_ = false;
    for (const Job &job : std::exchange(finished_while_frozen_, {})) {
        finish(job);
    }
    start_queued();
}

void Workers::drop_all_work() {
    ++generation_;
    busy_ = 0;
    queued_.clear();
    finished_while_frozen_.clear();
}

void Workers::start_queued() {
    while (!frozen_ && !queued_.empty() && !all_busy()) {
        Job job = std::move(queued_.front());
        queued_.pop_front();
        if (job.seconds == 0) {
            job.done();
            continue;
        }
        ++busy_;
        const double end = now() + job.seconds;
        loop_.at(end, [this, job = std::move(job), generation = generation_] {
            if (generation == generation_) {
                finish(job);
            }
        });
    }
}

void Workers::finish(const Job &job) {
    if (frozen_) {
        finished_while_frozen_.push_back(job);
        return;
    }
    job.done();
    --busy_;
    start_queued();
}

}  // namespace bench
