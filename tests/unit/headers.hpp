#pragma once

// A reply's headers, for the parsers that read them. The fuzz targets use it too.

#include <map>
#include <string>

#include "core/request/reply.hpp"

namespace retry::test {

using HeaderMap = std::map<std::string, std::string, std::less<>>;

// The facts point into the headers. The wall clock shows Unix time 1700000000.
inline Facts facts_of(unsigned status, const HeaderMap &headers, std::int64_t length = -1) {
    const auto find = [](void *all, retry_text_t name) {
        const auto &map = *static_cast<const HeaderMap *>(all);
        const auto found = map.find(view(name));
        return found == map.end() ? retry_text_t{} : text(found->second);
    };
    Facts facts{};
    facts.ending = {RETRY_REPLY, status};
    facts.reply = {find, const_cast<HeaderMap *>(&headers), length, 1'700'000'000'000};
    return facts;
}

}  // namespace retry::test
