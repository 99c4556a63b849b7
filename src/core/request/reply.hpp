#pragma once

#include <string_view>

#include "core/text.hpp"
#include "retry/exchange.h"

namespace retry {

using Facts = retry_facts_t;
using Reply = retry_reply_facts_t;

inline bool has_header(const Reply &reply, std::string_view lowercase_name) {
    return reply.header != nullptr &&
           reply.header(reply.headers, text(lowercase_name)).data != nullptr;
}

// Without the blanks around it; empty if it is absent.
inline std::string_view header(const Reply &reply, std::string_view lowercase_name) {
    return reply.header == nullptr ? ""
                                   : trim(view(reply.header(reply.headers, text(lowercase_name))));
}

}  // namespace retry
