// Preloaded into nginx, it prints the CPU time of each long turn of the event loop. That is how
// long the worker kept other requests waiting, however busy the machine is with other things.

#include <sys/epoll.h>

#include <cstdio>
#include <ctime>

namespace {

constexpr double shortest_printed_ms = 0.1;

double cpu_ms() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int epoll_wait(int poll, epoll_event *events, int most, int timeout) {
    static double began = cpu_ms();

    if (const double turn = cpu_ms() - began; turn >= shortest_printed_ms) {
        dprintf(1, "turn %.3f\n", turn);
    }
    began = cpu_ms();
    return epoll_pwait(poll, events, most, timeout, nullptr);
}
