#include "core/upstream/server.hpp"

#include <memory>
#include <utility>

namespace retry {

void Server::bind(const std::vector<Chunk *> &chunks, Registry::Place place, const Roster &roster) {
    Chunk &chunk = *chunks[place.index / servers_per_chunk];
    const std::size_t index = place.index % servers_per_chunk;

    slot_ = &chunk.servers[index];
    ok_.bind(chunk.server_ok, index, roster);
    under_way_.bind(chunk.server_under_way, index, roster);
    is_counted_ = true;

    if (place.reused) {
        std::construct_at(slot_);
        ok_.clear();
        under_way_.clear();
    }
}

void Server::attach(std::size_t process) {
    ok_.attach(process);
    under_way_.attach(process);
}

void Server::note_end(Result result, bool was_answered) {
    if (!was_answered && unanswered_ > 0) {
        --unanswered_;
    }
    if (!is_counted_) {
        return;
    }
    under_way_.add(-1);
    if (result == Result::ok) [[likely]] {
        ok_.add(1);
    } else if (result == Result::failed) {
        ++slot_->failed;
    }
}

ServerHealth::Failures Server::take_unanswered() {
    return {std::exchange(unanswered_, 0), silent_since_, false};
}

}  // namespace retry
