// HTTP/2 frames in pieces of any size, against a reader that has all the bytes at once.

#include "core/request/frames.hpp"

#include "input.hpp"

namespace retry::fuzz {
namespace {

std::uint32_t big_endian(std::string_view bytes) {
    std::uint32_t value = 0;
    for (const char byte : bytes) {
        value = value * 256 + static_cast<unsigned char>(byte);
    }
    return value;
}

// A frame counts once its first word has come. Of two of a kind, the later does.
bool is_refused(std::string_view bytes, std::uint32_t stream) {
    constexpr std::uint32_t reserved_bit = 1U << 31;
    bool by_reset = false;
    bool by_goaway = false;

    while (bytes.size() >= 9) {
        const std::size_t size = big_endian(bytes.substr(0, 3));
        const std::string_view word = bytes.substr(9, std::min<std::size_t>(size, 4));
        if (word.size() < 4 && word.size() < size) {
            break;
        }
        const std::uint32_t on = big_endian(bytes.substr(5, 4)) % reserved_bit;
        if (bytes[3] == 1) {
            return false;
        }
        if (bytes[3] == 3 && size == 4 && big_endian(word) == 7) {
            by_reset = on == stream;
        }
        if (bytes[3] == 7 && size >= 8 && on == 0) {
            by_goaway = big_endian(word) % reserved_bit < stream;
        }
        bytes.remove_prefix(std::min(9 + size, bytes.size()));
    }
    return by_reset || by_goaway;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
    Input in{data, size};
    const std::string_view sizes = in.field();
    const std::string_view bytes = in.rest();

    retry_frames_t frames{};
    std::size_t read = 0;
    const auto feed = [&](std::size_t most) {
        const std::string_view piece = bytes.substr(read, most);
        const std::vector<char> copy{piece.begin(), piece.end()};
        read_frames(frames, {copy.data(), copy.size()});
        read += piece.size();
        for (const std::uint32_t stream : {1, 5, 0x7fff'ffff}) {
            require(refuses_stream(frames, stream) == is_refused(bytes.substr(0, read), stream),
                    "exactly the refused streams are found, after each piece");
        }
    };
    for (const char each : sizes.substr(0, 64)) {
        feed(static_cast<unsigned char>(each) % 32);
    }
    feed(bytes.size());
    return 0;
}

}  // namespace retry::fuzz
