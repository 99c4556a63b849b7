#include "connection.hpp"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

namespace bench {

Connection::Connection(Loop &loop, int fd, SSL_CTX *tls)
    : loop_(loop), fd_(fd), tls_(tls != nullptr ? SSL_new(tls) : nullptr, SSL_free) {
    const int on = 1;
    must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
    if (tls_) {
        SSL_set_fd(tls_.get(), fd);
        SSL_set_mode(tls_.get(), SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
        SSL_set_accept_state(tls_.get());
    }
}

void Connection::send(std::string_view bytes) {
    outgoing_ += bytes;
    flush();
}

void Connection::close() {
    if (is_open()) {
        const auto keep_alive = shared_from_this();
        loop_.close(std::exchange(fd_, -1));
        closed();
    }
}

void Connection::close_once_sent() {
    closing_ = true;
    flush();
}

// A write error is left for the read side to find.
void Connection::flush() {
    while (is_open() && written_ < outgoing_.size()) {
        const auto rest = std::string_view(outgoing_).substr(written_);
        const ssize_t size = tls_
                                 ? SSL_write(tls_.get(), rest.data(), static_cast<int>(rest.size()))
                                 : write(fd_, rest.data(), rest.size());
        if (size <= 0) {
            return;
        }
        written_ += size;
    }
    outgoing_.clear();
    written_ = 0;
    if (closing_) {
        close();
    }
}

// The number of bytes read; 0 when the connection has ended, -1 when there is nothing yet.
ssize_t Connection::read_some(std::span<char> buffer) {
    if (!tls_) {
        const ssize_t size = read(fd_, buffer.data(), buffer.size());
        return size < 0 && errno != EAGAIN ? 0 : size;
    }
    const int size = SSL_read(tls_.get(), buffer.data(), static_cast<int>(buffer.size()));
    if (size > 0) {
        return size;
    }
    const int error = SSL_get_error(tls_.get(), size);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE ? -1 : 0;
}

void Connection::ready(uint32_t events) {
    static std::array<char, 65536> buffer;
    const bool short_read_drains = !tls_ && (events & EPOLLRDHUP) == 0;
    flush();
    while (is_open()) {
        const ssize_t size = read_some(buffer);
        if (size == 0) {
            close();
        } else if (size > 0 && incoming_.feed({buffer.data(), static_cast<size_t>(size)})) {
            received(std::exchange(incoming_, {}));
        }
        if (size < 0 || (short_read_drains && size < std::ssize(buffer))) {
            return;
        }
    }
}

}  // namespace bench
