#include "core/config/failure.hpp"

#include <array>

#include "core/text.hpp"

namespace retry {
namespace {

struct Named {
    retry_ending_t ending;
    std::string_view name;
};

// The 5xx statuses follow these.
constexpr auto named = std::to_array<Named>({{{RETRY_ERROR, 502}, "error"},
                                             {{RETRY_TIMEOUT, 504}, "timeout"},
                                             {{RETRY_INVALID_HEADER, 502}, "invalid_header"},
                                             {{RETRY_REPLY, 200}, "grpc_unavailable"},
                                             {{RETRY_REPLY, 408}, "http_408"},
                                             {{RETRY_REPLY, 429}, "http_429"},
                                             {{RETRY_REPLY, 200}, "grpc_resource_exhausted"},
                                             {{RETRY_TIMEOUT, 504}, "hedge"}});

constexpr auto server_error_names = [] {
    std::array<std::array<char, 8>, 100> names{};
    for (std::size_t i = 0; i < names.size(); ++i) {
        names[i] = {'h',
                    't',
                    't',
                    'p',
                    '_',
                    '5',
                    static_cast<char>('0' + i / 10),
                    static_cast<char>('0' + i % 10)};
    }
    return names;
}();

static_assert(named.size() + server_error_names.size() == Failure::count);

}  // namespace

std::optional<Failure> Failure::from_status(unsigned status) {
    if (status / 100 == 5) {
        return Failure{named.size() + status - 500};
    }
    for (std::size_t index = 0; status / 100 == 4 && index < named.size(); ++index) {
        if (named[index].ending.status == status) {
            return Failure{index};
        }
    }
    return std::nullopt;
}

std::optional<Failure> Failure::from_name(std::string_view name) {
    for (std::size_t index = 0; index < count; ++index) {
        if (Failure{index} != hedge && equal_ignoring_case(name, Failure{index}.name())) {
            return Failure{index};
        }
    }
    return std::nullopt;
}

retry_ending_t Failure::ending() const {
    if (index_ < named.size()) {
        return named[index_].ending;
    }
    return {RETRY_REPLY, static_cast<unsigned>(500 + index_ - named.size())};
}

bool Failure::is_rate_limit() const {
    return *this == too_many_requests || *this == grpc_resource_exhausted;
}

std::string_view Failure::name() const {
    if (index_ < named.size()) {
        return named[index_].name;
    }
    const auto &name = server_error_names[index_ - named.size()];
    return {name.data(), name.size()};
}

}  // namespace retry
