#pragma once

#include <cstddef>
#include <string_view>

namespace retry {

// Reading past the end gives zeros and empty text.
class Bytes {
public:
    explicit Bytes(std::string_view bytes) : rest_(bytes) {}

    bool empty() const { return rest_.empty(); }

    std::string_view take(std::size_t size) {
        const std::string_view taken = rest_.substr(0, size);
        rest_.remove_prefix(taken.size());
        return taken;
    }

    std::string_view until(char end) {
        const std::string_view taken = take(rest_.find(end));
        take(1);
        return taken;
    }

    std::size_t big_endian(std::size_t size) {
        std::size_t value = 0;
        for (const char byte : take(size)) {
            value = value << 8 | static_cast<unsigned char>(byte);
        }
        return value;
    }

private:
    std::string_view rest_;
};

}  // namespace retry
