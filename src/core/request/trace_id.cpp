#include "core/request/trace_id.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace retry {
namespace {

// The standard allows lower case only.
bool is_hex(std::string_view field) {
    return std::ranges::all_of(field, [](char c) { return is_digit(c) || (c >= 'a' && c <= 'f'); });
}

bool is_id(std::string_view field) {
    return is_hex(field) && field.find_first_not_of('0') != std::string_view::npos;
}

// W3C Trace Context: version-traceid-parentid-flags. Only versions after 00 may add fields.
bool is_traceparent(std::string_view header) {
    constexpr std::size_t size = 55;
    if (header.size() < size || header[2] != '-' || header[35] != '-' || header[52] != '-') {
        return false;
    }
    const std::string_view version = header.substr(0, 2);
    return is_hex(version) && version != "ff" && is_id(header.substr(3, 32)) &&
           is_id(header.substr(36, 16)) && is_hex(header.substr(53, 2)) &&
           (header.size() == size || (version != "00" && header[size] == '-'));
}

}  // namespace

std::string_view trace_id_from_headers(std::string_view traceparent, std::string_view request_id) {
    traceparent = trim(traceparent);
    return is_traceparent(traceparent) ? traceparent.substr(3, 32) : trim(request_id);
}

}  // namespace retry
