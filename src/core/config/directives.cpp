#include "core/config/directives.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "core/text.hpp"

namespace retry {
namespace {

constexpr Millis longest_time = 24h;

// One argument. What it rejects is reported with its directive and with what is allowed.
class Word {
public:
    Word(std::string_view directive, std::string_view word, retry_time_parser_pt parse_time)
        : directive_(directive), word_(word), value_(trim(word)), parse_time_(parse_time) {}

    std::string_view value() const { return value_; }
    bool is(std::string_view word) const { return equal_ignoring_case(value_, word); }

    // On a match, the value becomes what follows the key.
    bool has_key(std::string_view key) { return remove_prefix_ignoring_case(value_, key); }

    [[noreturn]] void reject(std::string_view allowed) const {
        throw ConfigError(fmt::format(R"(invalid value "{}" in "{}" directive, it must be {})",
                                      word_.substr(0, 200), directive_, allowed));
    }

    template <typename T>
    T choice(std::initializer_list<std::pair<std::string_view, T>> choices) const {
        std::string allowed;
        for (const auto &choice : choices) {
            if (is(choice.first)) {
                return choice.second;
            }
            const char *joint = allowed.empty() ? "" : &choice + 1 == choices.end() ? " or " : ", ";
            allowed += fmt::format(R"({}"{}")", joint, choice.first);
        }
        reject(allowed);
    }

    bool flag() const { return choice<bool>({{"on", true}, {"off", false}}); }

    std::uint32_t number(std::uint32_t least, std::uint32_t most) const {
        const auto number = parse_whole(value_);
        if (!number || *number < least || *number > most) {
            reject(fmt::format("a whole number from {} to {}", least, most));
        }
        return static_cast<std::uint32_t>(*number);
    }

    Millis time(Millis least) const {
        const Millis time{parse_time_(text(value_))};
        if (time < least || time > longest_time) {
            reject(fmt::format("a time from {}ms to 24h, such as 250ms or 2s", least.count()));
        }
        return time;
    }

    // In hundredths of a percent.
    std::uint32_t percentage(std::int64_t most, std::string_view advice) const {
        const auto hundredths =
            value_.ends_with('%')
                ? parse_decimal(trim(value_.substr(0, value_.size() - 1)), 2, 100 * most + 1)
                : std::nullopt;
        if (!hundredths || *hundredths > 100 * most) {
            reject(fmt::format("a percentage from 0% to {}%{}", most, advice));
        }
        return static_cast<std::uint32_t>(*hundredths);
    }

    bool has_only(std::string_view punctuation) const {
        return !value_.empty() && std::ranges::all_of(value_, [&](char c) {
            return is_digit(c) || (to_upper(c) >= 'A' && to_upper(c) <= 'Z') ||
                   punctuation.find(c) != std::string_view::npos;
        });
    }

private:
    std::string_view directive_;
    std::string_view word_;
    std::string_view value_;
    retry_time_parser_pt parse_time_;
};

// Never empty.
using Words = std::span<Word>;

const Word &only(Words words) {
    if (words.size() > 1) {
        words[1].reject("left out: nothing may follow the value before it");
    }
    return words[0];
}

bool flag(Words words) {
    return only(words).flag();
}

unsigned max_retries(Words words) {
    return only(words).number(0, 100);
}

Backoff backoff(Words words) {
    Backoff backoff;
    const Word *base = nullptr;
    const Word *max = nullptr;
    for (Word &word : words) {
        if (word.has_key("base=")) {
            base = &word;
            backoff.base = word.time(1ms);
        } else if (word.has_key("max=")) {
            max = &word;
            backoff.max = word.time(1ms);
        } else if (word.has_key("jitter=")) {
            backoff.jitter = word.choice<Jitter>(
                {{"equal", Jitter::equal}, {"full", Jitter::full}, {"none", Jitter::none}});
        } else {
            word.reject(R"("base=TIME", "max=TIME" or "jitter=equal|full|none")");
        }
    }
    if (backoff.base > backoff.max) {
        if (base != nullptr && max != nullptr) {
            max->reject(fmt::format("no less than base={}", base->value()));
        }
        // The one that was written wins over the other's default.
        backoff.base = backoff.max = base != nullptr ? backoff.base : backoff.max;
    }
    return backoff;
}

Conditions conditions(Words words) {
    Conditions conditions{.failures = {}};
    for (const Word &word : words) {
        if (const auto failure = Failure::from_name(word.value())) {
            conditions.failures.set(failure->index());
        } else if (word.is("empty_reply")) {
            conditions.empty_reply = true;
        } else {
            word.reject(R"("error", "timeout", "invalid_header", "empty_reply", "http_408", )"
                        R"("http_429", "http_500" to "http_599", "grpc_unavailable" or )"
                        R"("grpc_resource_exhausted")");
        }
    }
    return conditions;
}

std::vector<std::string> methods(Words words) {
    std::vector<std::string> methods;
    for (const Word &word : words) {
        if (!word.has_only("-_")) {
            word.reject("a method name such as GET or PUT, with spaces between names");
        }
        methods.emplace_back(word.value());
    }
    return methods;
}

TimeLimit time_limit(Words words) {
    return {words[0].time(0ms),
            words.size() > 1 && only(words.subspan(1)).choice<bool>({{"strict", true}})};
}

Millis try_timeout(Words words) {
    return only(words).time(0ms);
}

std::optional<BudgetRate> budget(Words words) {
    if (words[0].is("off")) {
        only(words);
        return std::nullopt;
    }

    BudgetRate rate{.per_10000_requests = words[0].percentage(1000, R"(, such as 20%, or "off")")};
    for (Word &word : words.subspan(1)) {
        if (!word.has_key("min=")) {
            word.reject(R"("min=NUMBER")");
        }
        rate.per_second = word.number(0, 1'000'000);
    }
    return rate;
}

Holding holding(Words words) {
    Holding hold;
    hold.mode = words[0].choice<HoldMode>(
        {{"unreachable", HoldMode::unreachable}, {"on", HoldMode::on}, {"off", HoldMode::off}});
    for (Word &word : words.subspan(1)) {
        if (word.has_key("failures=")) {
            hold.failures = word.number(1, 100);
        } else if (word.has_key("queue=")) {
            hold.queue = word.number(0, 100'000'000);
        } else {
            word.reject(R"("failures=NUMBER" or "queue=NUMBER")");
        }
    }
    return hold;
}

Hedging hedging(Words words) {
    Hedging hedge{.enabled = words[0].flag()};
    for (Word &word : words.subspan(1)) {
        if (word.has_key("after=")) {
            hedge.after = word.time(1ms);
        } else if (word.has_key("max=")) {
            hedge.per_10000_requests = word.percentage(100, ", such as 5%");
        } else if (word.is("writes")) {
            hedge.writes = true;
        } else {
            word.reject(R"("after=TIME", "max=PERCENT%" or "writes")");
        }
    }
    return hedge;
}

ServerChoice server_choice(Words words) {
    return only(words).choice<ServerChoice>({{"healthy", ServerChoice::healthy},
                                             {"untried", ServerChoice::untried},
                                             {"same", ServerChoice::same}});
}

Exhausted exhausted(Words words) {
    return only(words).choice<Exhausted>({{"auto", Exhausted::automatic},
                                          {"describe", Exhausted::describe},
                                          {"pass", Exhausted::pass}});
}

std::string identity(Words words) {
    const Word &word = only(words);
    if (!word.has_only("_-.:/") || word.value().size() > 128) {
        word.reject(R"(1 to 128 letters, digits and "_-.:/", without variables)");
    }
    return std::string(word.value());
}

LogTarget log_target(Words words) {
    const Word &word = only(words);
    if (word.is("off") || word.is("error_log")) {
        return {word.is("off") ? RETRY_LOG_OFF : RETRY_LOG_ERROR_LOG, {}};
    }
    const std::string_view path = word.value();
    if (path.empty() || path.starts_with("syslog:") || path.find('$') != std::string_view::npos) {
        word.reject(R"(the path of a file, without variables, "error_log" or "off")");
    }
    return {RETRY_LOG_FILE, std::string(path)};
}

retry_log_level_t log_level(Words words) {
    return only(words).choice<retry_log_level_t>({{"info", RETRY_INFO},
                                                  {"notice", RETRY_NOTICE},
                                                  {"warn", RETRY_WARN},
                                                  {"error", RETRY_ERR}});
}

struct Directive {
    std::string_view name;
    void (*set)(Policy &, Words);
    void (*copy)(Policy &to, const Policy &from);
};

template <auto member, auto parse>
constexpr Directive directive(std::string_view name) {
    return {name, [](Policy &policy, Words words) { policy.*member = parse(words); },
            [](Policy &to, const Policy &from) { to.*member = from.*member; }};
}

constexpr std::array directives{
    directive<&Policy::enabled, flag>("retry"),
    directive<&Policy::max_retries, max_retries>("retry_max"),
    directive<&Policy::backoff, backoff>("retry_backoff"),
    directive<&Policy::when, conditions>("retry_when"),
    directive<&Policy::methods, methods>("retry_methods"),
    directive<&Policy::timeout, time_limit>("retry_timeout"),
    directive<&Policy::try_timeout, try_timeout>("retry_try_timeout"),
    directive<&Policy::honours_hints, flag>("retry_after"),
    directive<&Policy::budget, budget>("retry_budget"),
    directive<&Policy::hold, holding>("retry_hold"),
    directive<&Policy::hedge, hedging>("retry_hedge"),
    directive<&Policy::servers, server_choice>("retry_servers"),
    directive<&Policy::exhausted, exhausted>("retry_exhausted"),
    directive<&Policy::buffers_requests, flag>("retry_request_buffering"),
    directive<&Policy::resumes, flag>("retry_resume"),
    directive<&Policy::name, identity>("retry_name"),
    directive<&Policy::log, log_target>("retry_log"),
    directive<&Policy::log_level, log_level>("retry_log_level"),
    directive<&Policy::dry_run, flag>("retry_dry_run"),
};

std::uint32_t bit(const Directive &directive) {
    return std::uint32_t{1} << (&directive - directives.data());
}

}  // namespace

void apply_directive(Policy &policy, std::string_view directive,
                     std::span<const std::string_view> arguments, retry_time_parser_pt parse_time) {
    const auto *known = std::ranges::find(directives, directive, &Directive::name);
    if (known == directives.end() || arguments.empty()) {
        throw ConfigError(fmt::format(R"(invalid "{}" directive)", directive));
    }
    if ((policy.written & bit(*known)) != 0) {
        throw ConfigError(fmt::format(R"("{}" directive is duplicate)", directive));
    }

    std::vector<Word> words;
    for (const std::string_view argument : arguments) {
        words.emplace_back(directive, argument, parse_time);
    }
    known->set(policy, words);
    policy.written |= bit(*known);
}

void inherit(Policy &policy, const Policy &parent) {
    for (const Directive &directive : directives) {
        if ((parent.written & ~policy.written & bit(directive)) != 0) {
            directive.copy(policy, parent);
        }
    }
    policy.written |= parent.written;
}

}  // namespace retry
