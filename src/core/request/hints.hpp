#pragma once

#include <optional>
#include <string_view>

#include "core/request/http_date.hpp"
#include "core/request/reply.hpp"
#include "core/time.hpp"

namespace retry {

struct Hint {
    Millis wait{};  // zero if the reply asks for none; at most forever
    bool declined = false;

    explicit operator bool() const { return declined || wait > 0ms; }
};

Hint read_hint(const Reply &reply, unsigned status, DateParser parse_date);

// "1m30s" or "20ms", as Go prints a duration. A bare number is seconds.
std::optional<Millis> parse_duration(std::string_view text);

// Whether a header tells a client when to come back.
bool is_hint_header(std::string_view lowercase_name);

// How long a pooled connection may be idle, and still be trusted with a write.
Millis pooled_patience(std::string_view keep_alive, bool tls);

}  // namespace retry
