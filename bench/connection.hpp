#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "loop.hpp"
#include "message.hpp"

namespace bench {

// One side of an HTTP/1.1 connection; with a TLS context, the server's side.
class Connection : public Watcher, public std::enable_shared_from_this<Connection> {
public:
    Connection(Loop &loop, int fd, SSL_CTX *tls = nullptr);

    void send(std::string_view bytes);
    void close();
    void close_once_sent();
    bool is_open() const { return fd_ >= 0; }

private:
    virtual void received(const Message &message) = 0;
    virtual void closed() {}

    void ready(uint32_t events) override;
    void flush();
    ssize_t read_some(std::span<char> buffer);

    Loop &loop_;
    int fd_;
    std::unique_ptr<SSL, decltype(&SSL_free)> tls_;
    Message incoming_;
    std::string outgoing_;
    size_t written_ = 0;
    bool closing_ = false;
};

}  // namespace bench
