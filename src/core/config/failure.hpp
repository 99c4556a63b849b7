#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "retry/exchange.h"

namespace retry {

// A reason for a retry: a hedge, or one of the failures that retry_when can list.
class Failure {
public:
    static constexpr std::size_t count = 108;

    constexpr Failure() = default;
    explicit constexpr Failure(std::size_t index) : index_(static_cast<std::uint8_t>(index)) {}

    static const Failure error, timeout, invalid_header, grpc_unavailable, too_many_requests,
        grpc_resource_exhausted, hedge;

    // Nothing for a status that can never be retried, such as 404.
    static std::optional<Failure> from_status(unsigned status);
    static std::optional<Failure> from_name(std::string_view name);

    std::size_t index() const { return index_; }
    retry_ending_t ending() const;
    std::string_view name() const;
    bool is_rate_limit() const;
    bool is_client_error() const { return ending().status / 100 == 4 || is_rate_limit(); }

    bool operator==(const Failure &) const = default;

private:
    std::uint8_t index_ = 0;
};

inline constexpr Failure Failure::error{0}, Failure::timeout{1}, Failure::invalid_header{2},
    Failure::grpc_unavailable{3}, Failure::too_many_requests{5},
    Failure::grpc_resource_exhausted{6}, Failure::hedge{7};

using Failures = std::bitset<Failure::count>;

}  // namespace retry
