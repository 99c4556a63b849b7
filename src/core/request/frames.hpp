#pragma once

// Finds out whether an HTTP/2 server has said that it did not process a request. nginx reports that
// only as an invalid header.

#include <cstdint>
#include <string_view>

#include "retry/exchange.h"

namespace retry {

// Follows the frames of a reply, in pieces of any size, up to its first HEADERS frame.
void read_frames(retry_frames_t &frames, std::string_view bytes);

// By REFUSED_STREAM, or by a GOAWAY below the stream (RFC 9113, section 8.7).
bool refuses_stream(const retry_frames_t &frames, std::uint32_t stream);

}  // namespace retry
