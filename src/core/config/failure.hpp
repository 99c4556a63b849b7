#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "retry/exchange.h"

namespace retry {

// One of the words of retry_when.
class Failure {
public:
    static constexpr std::size_t count = 106;

    constexpr Failure() = default;
    explicit constexpr Failure(std::size_t index) : index_(static_cast<std::uint8_t>(index)) {}

    static const Failure error, timeout, invalid_header, grpc_unavailable, too_many_requests;

    // Nothing for a status that can never be retried, such as 404.
    static std::optional<Failure> from_status(unsigned status);
    static std::optional<Failure> from_name(std::string_view name);

    std::size_t index() const { return index_; }
    retry_ending_t ending() const;
    std::string_view name() const;
    bool is_client_error() const { return ending().status / 100 == 4; }

    bool operator==(const Failure &) const = default;

private:
    std::uint8_t index_ = 0;
};

inline constexpr Failure Failure::error{0}, Failure::timeout{1}, Failure::invalid_header{2},
    Failure::grpc_unavailable{3}, Failure::too_many_requests{5};

using Failures = std::bitset<Failure::count>;

}  // namespace retry
