#include "core/request/frames.hpp"

#include <algorithm>

#include "core/request/bytes.hpp"

namespace retry {
namespace {

constexpr std::size_t header_size = 9;
constexpr std::size_t stream_bits = 0x7fff'ffff;

enum FrameType : std::size_t { headers = 1, rst_stream = 3, goaway = 7 };
constexpr std::size_t refused_stream = 7;

// The frame's header has come, and as much of its payload as matters.
void note_frame(retry_frames_t &frames) {
    Bytes in{{frames.start, frames.filled}};
    const std::size_t size = in.big_endian(3);
    const std::size_t type = in.big_endian(1);
    in.take(1);
    const std::size_t stream = in.big_endian(4) & stream_bits;
    const std::size_t first_word = in.big_endian(4);

    if (type == headers) {
        frames.has_reply = true;
    } else if (type == rst_stream && size == 4 && first_word == refused_stream) {
        frames.refused = stream;
    } else if (type == goaway && size >= 8 && stream == 0) {
        frames.first_ignored = (first_word & stream_bits) + 1;
    }
    frames.to_skip = size - (frames.filled - header_size);
    frames.filled = 0;
}

std::size_t wanted(const retry_frames_t &frames) {
    if (frames.filled < header_size) {
        return header_size;
    }
    return std::min(header_size + Bytes{{frames.start, 3}}.big_endian(3), sizeof frames.start);
}

}  // namespace

void read_frames(retry_frames_t &frames, std::string_view bytes) {
    Bytes in{bytes};
    while (!in.empty() && !frames.has_reply) {
        frames.to_skip -= in.take(frames.to_skip).size();
        frames.filled += in.take(wanted(frames) - frames.filled)
                             .copy(frames.start + frames.filled, bytes.size());
        if (frames.filled == wanted(frames)) {
            note_frame(frames);
        }
    }
}

bool refuses_stream(const retry_frames_t &frames, std::uint32_t stream) {
    return !frames.has_reply && stream != 0 &&
           (frames.refused == stream ||
            (frames.first_ignored != 0 && frames.first_ignored <= stream));
}

}  // namespace retry
