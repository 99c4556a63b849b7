#pragma once

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace bench {

// Finds the end of one HTTP/1.1 message, keeping its head and dropping its body. It relies on the
// benchmark's own traffic: nothing is pipelined, and no body contains a last-chunk marker.
class Message {
public:
    // True once the message is complete.
    bool feed(std::string_view bytes) {
        if (!head_complete_ && !take_head(bytes)) {
            return false;
        }
        if (!chunked_) {
            unread_ -= std::min(unread_, bytes.size());
            return unread_ == 0;
        }
        tail_ += bytes.substr(bytes.size() - std::min(bytes.size(), last_chunk.size()));
        tail_.erase(0, tail_.size() - std::min(tail_.size(), last_chunk.size()));
        return tail_ == last_chunk;
    }

    // A request's target or a response's status.
    std::string_view second_word() const {
        const size_t start = head_.find(' ') + 1;
        return std::string_view(head_).substr(start, head_.find(' ', start) - start);
    }

    size_t content_length() const {
        const char *length = after("\ncontent-length:");
        return length != nullptr ? std::strtoul(length, nullptr, 10) : 0;
    }

    bool closes_connection() const { return after("\nconnection: close") != nullptr; }

private:
    static constexpr std::string_view last_chunk = "\r\n0\r\n\r\n";

    const char *after(const char *text) const {
        const char *found = strcasestr(head_.c_str(), text);
        return found != nullptr ? found + std::strlen(text) : nullptr;
    }

    bool take_head(std::string_view &bytes) {
        const size_t known = head_.size();
        head_ += bytes;
        const size_t blank_line = head_.find("\r\n\r\n");
        if (blank_line == std::string::npos) {
            return false;
        }
        head_.resize(blank_line + 4);
        bytes.remove_prefix(head_.size() - known);
        unread_ = content_length();
        chunked_ = after("\ntransfer-encoding: chunked") != nullptr;
        head_complete_ = true;
        return true;
    }

    std::string head_;
    std::string tail_ = "\r\n";
    size_t unread_ = 0;
    bool head_complete_ = false;
    bool chunked_ = false;
};

}  // namespace bench
