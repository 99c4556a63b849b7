#pragma once

#include <string_view>

namespace retry {

// The trace-id of a valid traceparent, else the request id.
std::string_view trace_id_from_headers(std::string_view traceparent, std::string_view request_id);

constexpr std::string_view cut_trace_id(std::string_view id) {
    return id.substr(0, 128);
}

}  // namespace retry
