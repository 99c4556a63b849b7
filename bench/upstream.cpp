// A scripted upstream on loopback; Script in suite/upstream.py describes the options.
// Each byte on standard input sets its state. When that input ends, it prints one line for each
// attempt that it received ("time request connection") and exits.

#include <fcntl.h>
#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <random>
#include <sstream>
#include <unordered_map>

#include "connection.hpp"
#include "options.hpp"

namespace bench {
namespace {

enum class State : char { up = 'u', unavailable = '5', refusing = 'r' };

constexpr double stall_seconds = 1;
constexpr double late_body_seconds = 0.005;
constexpr size_t error_body_bytes = 200;

struct Reply {
    std::string first;
    std::string late;
};

Reply make_reply(const std::string &start, const std::string &framing, size_t size) {
    const std::string body(framing == "empty" ? 0 : size, 'x');
    std::ostringstream head;
    head << "HTTP/1.1 " << start << "\r\nContent-Type: text/plain\r\n";
    if (framing == "chunked") {
        head << "Transfer-Encoding: chunked\r\n\r\n" << std::hex << size << "\r\n";
        return {head.str() + body + "\r\n0\r\n\r\n", ""};
    }
    head << "Content-Length: " << body.size() << "\r\n\r\n";
    return framing == "late" ? Reply{head.str(), body} : Reply{head.str() + body, ""};
}

SSL_CTX *make_tls_context(const std::string &pem) {
    if (pem.empty()) {
        return nullptr;
    }
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    must(SSL_CTX_use_certificate_chain_file(context, pem.c_str()) - 1, "certificate");
    must(SSL_CTX_use_PrivateKey_file(context, pem.c_str(), SSL_FILETYPE_PEM) - 1, "private key");
    return context;
}

class Upstream {
public:
    explicit Upstream(const Options &options)
        : port_(options.integer("port")),
          failures_(options.integer("failures")),
          hint_at_(options.integer("hint_at")),
          stalls_(options.real("stall_share")),
          random_(options.integer("seed")),
          tls_(make_tls_context(options.text("pem"))),
          success_(make_reply("200 OK", "sized", options.integer("reply_bytes"))),
          failure_(make_reply("503 Unavailable", options.text("error_body"), error_body_bytes)),
          hint_(make_reply("503 Unavailable\r\nRetry-After: 60", "sized", error_body_bytes)) {}

    void run() {
        must(fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK), "fcntl");
        loop_.watch(STDIN_FILENO, [this] { read_commands(); });
        start_listening();
        loop_.run();
        for (const Arrival &arrival : arrivals_) {
            std::printf("%.6f %d %zu\n", arrival.time, arrival.request, arrival.connection);
        }
    }

private:
    struct Arrival {
        double time;
        int request;
        size_t connection;
    };

    class Peer : public Connection {
    public:
        Peer(Upstream &upstream, int fd)
            : Connection(upstream.loop_, fd, upstream.tls_),
              upstream_(upstream),
              number_(upstream.peers_.size()) {}

    private:
        void received(const Message &request) override {
            upstream_.answer(*this, number_, request.second_word());
        }

        Upstream &upstream_;
        size_t number_;
    };

    void answer(Connection &peer, size_t connection, std::string_view target) {
        int request = 0;
        std::from_chars(target.begin() + target.find_last_of("/?") + 1, target.end(), request);
        arrivals_.push_back({now(), request, connection});

        const Reply &reply = choose_reply(request, target);
        if (stalls_(random_)) {
            send_after(stall_seconds, peer, reply.first);
        } else {
            peer.send(reply.first);
        }
        if (!reply.late.empty()) {
            send_after(late_body_seconds, peer, reply.late);
        }
    }

    const Reply &choose_reply(int request, std::string_view target) {
        if (state_ == State::unavailable || target.starts_with("/broken")) {
            return failure_;
        }
        const int attempt = ++attempts_[request];
        if (attempt == hint_at_) {
            return hint_;
        }
        if (attempt <= failures_) {
            return failure_;
        }
        attempts_.erase(request);
        return success_;
    }

    void send_after(double seconds, Connection &peer, const std::string &bytes) {
        loop_.at(now() + seconds, [peer = peer.shared_from_this(), &bytes] { peer->send(bytes); });
    }

    void read_commands() {
        char command = 0;
        ssize_t size = 0;
        while ((size = read(STDIN_FILENO, &command, 1)) > 0) {
            if (state_ == State::refusing) {
                start_listening();
            }
            state_ = static_cast<State>(command);
            if (state_ == State::refusing) {
                stop_listening();
            }
        }
        if (size == 0) {
            loop_.stop();
        }
    }

    void start_listening() {
        const int on = 1;
        const sockaddr_in address = loopback(port_);
        listener_ = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
        must(setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "SO_REUSEADDR");
        must(bind(listener_, reinterpret_cast<const sockaddr *>(&address), sizeof address), "bind");
        must(listen(listener_, SOMAXCONN), "listen");
        loop_.watch(listener_, [this] { accept_all(); });
    }

    void stop_listening() {
        loop_.close(listener_);
        for (const auto &known : peers_) {
            if (const auto peer = known.lock()) {
                peer->close();
            }
        }
    }

    void accept_all() {
        for (int fd = 0; (fd = accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
            const auto peer = std::make_shared<Peer>(*this, fd);
            peers_.push_back(peer);
            loop_.watch(fd, peer);
        }
    }

    const int port_;
    const int failures_;
    const int hint_at_;
    std::bernoulli_distribution stalls_;
    std::mt19937 random_;
    SSL_CTX *const tls_;
    const Reply success_;
    const Reply failure_;
    const Reply hint_;

    Loop loop_;
    State state_ = State::up;
    int listener_ = -1;
    std::vector<std::weak_ptr<Connection>> peers_;
    std::unordered_map<int, int> attempts_;
    std::vector<Arrival> arrivals_;
};

}  // namespace
}  // namespace bench

int main(int argc, char **argv) {
    bench::Upstream(bench::Options(argc, argv)).run();
}
