#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/shared/layout.hpp"

namespace retry {

// A count to which each process adds in a cell of its own, so that none needs a locked instruction.
class Tally {
public:
    template <std::size_t Size>
    void bind(Cells<Size> &cells, std::size_t index, const Roster &roster) {
        first_ = &cells[index];
        row_size_ = Size;
        roster_ = &roster;
    }

    void attach(std::size_t process) { own_ = &cell(process); }

    void add(int change) {
        own_->store(own_->load(std::memory_order_relaxed) + static_cast<std::uint64_t>(change),
                    std::memory_order_relaxed);
    }

    Counter &cell(std::size_t process) const { return first_[process * row_size_]; }

    std::uint64_t total() const {
        std::uint64_t total = 0;
        for (std::size_t process = 0, used = roster_->used; process < used; ++process) {
            total += cell(process);
        }
        return total;
    }

    // For a gauge: a worker that was killed while it shut down has no successor to clear its cell.
    std::uint64_t total(std::span<const std::size_t> live_processes) const {
        std::uint64_t total = 0;
        for (const std::size_t process : live_processes) {
            total += cell(process);
        }
        return total;
    }

    void clear() {
        for (std::size_t process = 0; process < roster_->used; ++process) {
            cell(process) = 0;
        }
    }

private:
    Counter *own_ = nullptr;
    Counter *first_ = nullptr;
    std::size_t row_size_ = 0;
    const Roster *roster_ = nullptr;
};

}  // namespace retry
