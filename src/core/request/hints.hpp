#pragma once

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

Hint read_hint(const Reply &reply, DateParser parse_date);

// Whether a header tells a client when to come back.
bool is_hint_header(std::string_view lowercase_name);

// How long a pooled connection may be idle, and still be trusted with a write.
Millis pooled_patience(std::string_view keep_alive, bool tls);

}  // namespace retry
