#include "core/request/http_date.hpp"

#include <algorithm>
#include <ctime>
#include <string>

#include "core/text.hpp"

namespace retry {
namespace {

using std::chrono::seconds;

constexpr std::size_t longest_date = 100;

constexpr bool is_letter(char c) {
    return to_upper(c) >= 'A' && to_upper(c) <= 'Z';
}

// How far a zone is ahead of UTC. Names such as EST are ambiguous.
std::optional<seconds> zone_offset(std::string_view zone) {
    zone = trim(zone);
    for (const std::string_view utc : {"GMT", "UTC", "Z"}) {
        remove_prefix_ignoring_case(zone, utc);
    }
    std::tm parts{};
    const std::string offset{zone};
    const char *rest = offset.empty() ? "" : strptime(offset.c_str(), "%z", &parts);
    return rest != nullptr && *rest == '\0' ? std::optional{seconds{parts.tm_gmtoff}}
                                            : std::nullopt;
}

// 1994-11-06T08:49:37.5+01:00
std::optional<WallTime> parse_iso(std::string text) {
    text[10] = ' ';
    std::tm parts{};
    const char *after_time = strptime(text.c_str(), "%F %T", &parts);
    if (after_time == nullptr) {
        return std::nullopt;
    }

    const std::string_view rest = after_time;
    const std::string_view fraction = rest.substr(0, rest.find_first_not_of(".0123456789"));
    const std::string_view zone = rest.substr(fraction.size());
    const auto offset = zone_offset(zone);
    // Without a zone it is somebody's local time.
    if (zone.empty() || !offset) {
        return std::nullopt;
    }
    return WallTime{seconds{timegm(&parts)}} - *offset +
           Millis{parse_decimal(fraction, 3, 1000).value_or(0)};
}

// "sunday,6  NOVEMBER" becomes "Sun,06 Nov".
std::string respell(std::string_view text) {
    std::string spelled = is_digit(text.front()) ? "Day, " : "";
    while (!text.empty()) {
        const auto same_kind = is_letter(text.front()) ? is_letter : is_digit;
        const std::string_view run{text.begin(), std::ranges::find_if_not(text, same_kind)};

        if (run.empty()) {
            const char mark = text.front() == '\t' ? ' ' : text.front();
            spelled.append(mark == ' ' && spelled.ends_with(' ') ? 0 : 1, mark);
        } else if (is_digit(run.front())) {
            spelled.append(run.size() == 1 ? 1 : 0, '0').append(run);
        } else {
            spelled += to_upper(run.front());
            for (const char c : run.substr(1, 2)) {
                spelled += to_lower(c);
            }
        }
        text.remove_prefix(std::max<std::size_t>(run.size(), 1));
    }
    return spelled;
}

}  // namespace

std::optional<WallTime> parse_http_date(std::string_view text, DateParser parse) {
    text = trim(text);
    if (text.size() < sizeof "1994-11-06T08:49" || text.size() > longest_date) {
        return std::nullopt;
    }
    if (parse_whole(text.substr(0, 4))) {
        return parse_iso(std::string(text));
    }

    const std::string spelled = respell(text);
    const std::int64_t time = parse(retry::text(spelled));
    if (time < 0) {
        return std::nullopt;
    }

    // nginx ignores what follows the time. That is a zone, or in asctime's format the year.
    const std::size_t end_of_time = spelled.find(':') + sizeof ":49:37" - 1;
    std::string_view zone = std::string_view{spelled}.substr(std::min(end_of_time, spelled.size()));
    zone.remove_prefix(std::min(zone.find_first_not_of(" 0123456789"), zone.size()));
    const auto offset = zone_offset(zone);
    return offset ? std::optional{WallTime{seconds{time}} - *offset} : std::nullopt;
}

}  // namespace retry
