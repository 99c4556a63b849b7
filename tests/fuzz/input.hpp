#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string_view>
#include <vector>

namespace retry::fuzz {

inline void require(bool holds, const char *property) {
    if (!holds) {
        std::fprintf(stderr, "violated: %s\n", property);
        std::abort();
    }
}

// Fields separated by '|'. Each gets an allocation of its own, so that ASan sees a read past it.
class Input {
public:
    Input(const std::uint8_t *data, std::size_t size) : next_(data), end_(data + size) {}

    bool empty() const { return next_ == end_; }

    std::string_view field() { return take(std::find(next_, end_, '|')); }
    std::string_view rest() { return take(end_); }

    std::uint64_t number() {
        std::uint64_t number = 0;
        for (const char byte : field()) {
            number = number << 8 | static_cast<unsigned char>(byte);
        }
        return number;
    }

private:
    std::string_view take(const std::uint8_t *stop) {
        const std::vector<char> &copy = copies_.emplace_back(next_, stop);
        next_ = stop == end_ ? stop : stop + 1;
        return {copy.data(), copy.size()};
    }

    const std::uint8_t *next_;
    const std::uint8_t *end_;
    std::deque<std::vector<char>> copies_;
};

}  // namespace retry::fuzz
