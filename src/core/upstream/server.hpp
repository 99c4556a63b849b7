#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/shared/registry.hpp"
#include "core/shared/tally.hpp"

namespace retry {

// One server, as one worker sees it.
class Server {
public:
    enum class Result : std::uint8_t { ok, failed, unknown };

    // For one that is found at run time, which has no counters.
    void bind(ServerSlot &slot) { slot_ = &slot; }
    void bind(const std::vector<Chunk *> &chunks, Registry::Place place, const Roster &roster);
    void attach(std::size_t process);

    // The texts must outlive it.
    void set_names(std::string_view group, std::string_view address) {
        group_ = group;
        address_ = address;
    }
    std::string_view group() const { return group_; }
    std::string_view address() const { return address_; }

    // It is its group's only server, so there is nothing to choose.
    bool is_alone() const { return is_alone_; }
    void set_alone() { is_alone_ = true; }

    ServerHealth &health() const { return slot_->health; }
    Pause &pause() const { return slot_->pause; }
    const Tally &ok() const { return ok_; }
    std::uint64_t failed() const { return slot_->failed; }
    const Tally &under_way() const { return under_way_; }

    void note_request(Instant now) {
        if (unanswered_++ == 0) {
            silent_since_ = now;
        }
        last_asked_ = now;
        if (is_counted_) {
            under_way_.add(1);
        }
    }
    void note_answer() { unanswered_ = 0; }
    void note_end(Result result, bool was_answered);

    // For how long it has been getting requests and answering none. A lull adds nothing.
    Millis silence() const { return unanswered_ == 0 ? 0ms : last_asked_ - silent_since_; }
    // Makes failures of those requests.
    ServerHealth::Failures take_unanswered();

private:
    ServerSlot *slot_ = nullptr;
    Instant silent_since_;
    Instant last_asked_;
    std::uint32_t unanswered_ = 0;
    bool is_alone_ = false;
    bool is_counted_ = false;
    Tally ok_;
    Tally under_way_;
    std::string_view group_;
    std::string_view address_;
};

}  // namespace retry
