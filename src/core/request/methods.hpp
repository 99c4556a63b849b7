#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/config/policy.hpp"
#include "retry/exchange.h"

namespace retry {

// The method in an encoded request. Nothing if the request carries none; empty if it can't be read.
std::optional<std::string> wire_method(retry_protocol_t protocol, std::string_view head);

// The number of the stream in an encoded HTTP/2 request; 0 if it can't be read.
std::uint32_t http2_stream(std::string_view head);

// For the client and on the wire.
bool is_get(const retry_request_facts_t &request);

// The client's method and the one on the wire only read.
bool only_reads(const retry_request_facts_t &request);

// Both the client's method and the one on the wire are in retry_methods.
bool methods_allow_replay(const Policy &policy, const retry_request_facts_t &request);

// nginx has made a read of it, as error_page and X-Accel-Redirect do of a POST.
bool is_sent_as_read(const Policy &policy, const retry_request_facts_t &request);

}  // namespace retry
