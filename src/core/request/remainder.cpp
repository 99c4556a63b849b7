#include "core/request/remainder.hpp"

#include <algorithm>

namespace retry {
namespace {

// Takes a number and the mark that follows it.
std::optional<std::uint64_t> take_number(std::string_view &text, char mark) {
    const std::string_view number = text.substr(0, text.find(mark));
    text.remove_prefix(std::min(number.size() + 1, text.size()));
    return parse_whole(trim(number));
}

// All that a reply holds: the whole file for a 200, and "bytes 100-199/1000" for a 206.
std::optional<Remainder> content_of(const Facts &facts) {
    const std::string_view etag = header(facts.reply, "etag");
    const bool is_strong = etag.size() >= 2 && etag.starts_with('"') && etag.ends_with('"');
    if (!is_strong || facts.reply.length <= 0 || has_header(facts.reply, "x-accel-redirect")) {
        return std::nullopt;
    }

    const auto length = static_cast<std::uint64_t>(facts.reply.length);
    Remainder content{text(etag), text(header(facts.reply, "content-encoding")), 0, length - 1,
                      length};
    if (facts.ending.status == 200) {
        return content;
    }

    std::string_view range = header(facts.reply, "content-range");
    if (facts.ending.status != 206 || !remove_prefix_ignoring_case(range, "bytes ")) {
        return std::nullopt;
    }
    const auto first = take_number(range, '-');
    const auto last = take_number(range, '/');
    const auto total = parse_whole(trim(range));
    if (!first || !last || !total || *first > *last || *last >= *total ||
        *last - *first != length - 1) {
        return std::nullopt;
    }
    content.first = *first;
    content.last = *last;
    content.total = *total;
    return content;
}

}  // namespace

std::optional<Remainder> remainder_of(const Facts &facts, std::uint64_t passed) {
    auto remainder = content_of(facts);
    if (!remainder || passed > remainder->last - remainder->first) {
        return std::nullopt;
    }
    remainder->first += passed;
    return remainder;
}

// Some servers give a file the same ETag whether they compress it or not.
bool is_remainder(const Facts &facts, const Remainder &remainder) {
    const auto content = content_of(facts);
    return content && facts.ending.status == 206 && view(content->etag) == view(remainder.etag) &&
           equal_ignoring_case(view(content->encoding), view(remainder.encoding)) &&
           content->first == remainder.first && content->last == remainder.last &&
           content->total == remainder.total;
}

}  // namespace retry
