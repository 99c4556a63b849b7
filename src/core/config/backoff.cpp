#include "core/config/backoff.hpp"

#include <algorithm>

namespace retry {

Millis Backoff::delay(unsigned retry, Random &random) const {
    Millis longest = base;
    for (unsigned n = 1; n < retry && longest < max; ++n) {
        longest *= 2;
    }
    longest = std::min(longest, max);

    switch (jitter) {
        case Jitter::equal:
            return between(longest - longest / 2, longest, random);
        case Jitter::full:
            return between(0ms, longest, random);
        case Jitter::none:
            break;
    }
    return longest;
}

}  // namespace retry
