#include "core/request/wait_plan.hpp"

#include <algorithm>

namespace retry {

WaitPlan plan_wait(const Policy &policy, Millis backoff, Hint hint, Millis elapsed,
                   Random &random) {
    if (hint.declined) {
        return Outcome::declined;
    }

    const bool limited = policy.timeout.total > 0ms;
    const Millis left = limited ? policy.timeout.total - elapsed : forever;
    Millis wait = backoff;

    if (hint.wait > 0ms) {
        const Millis room = limited ? left : policy.longest_wait();
        if (hint.wait > room) {
            return Outcome::retry_after;
        }
        const Millis spread = policy.backoff.jitter == Jitter::none ? 0ms : hint.wait / 5;
        wait = std::max(wait, between(hint.wait, std::min(hint.wait + spread, room), random));
    }

    if (wait > left) {
        return Outcome::deadline;
    }
    // The clock shows whole milliseconds, so a timer can fire up to one early.
    return hint.wait > 0ms && wait == hint.wait ? wait + 1ms : wait;
}

}  // namespace retry
