// A load driver for loopback; suite/driver.py describes the options.
// It reads one line for each request: "offset body_bytes method target [header]". It prints one
// for each too: "due sent answered status content_length", with status 0 where no answer came.
// In an open loop a request is due at its offset from the start, however late it could be sent.

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <iostream>
#include <sstream>
#include <utility>

#include "connection.hpp"
#include "options.hpp"

namespace bench {
namespace {

// One source address has too few ports for the largest runs.
constexpr int source_addresses = 16;

struct Request {
    double due = 0;
    size_t body_bytes = 0;
    std::string head;

    double sent = 0;
    double answered = 0;
    int status = 0;
    size_t content_length = 0;
};

Request parse_request(const std::string &line, const std::string &common_header) {
    Request request;
    std::string method;
    std::string target;
    std::string own_header;
    std::istringstream words(line);
    words >> request.due >> request.body_bytes >> method >> target >> std::ws;
    std::getline(words, own_header);

    const std::string length =
        request.body_bytes > 0 ? "Content-Length: " + std::to_string(request.body_bytes) : "";
    request.head = method + " " + target + " HTTP/1.1\r\nHost: bench\r\n";
    for (const std::string &header : {common_header, own_header, length}) {
        request.head += header.empty() ? "" : header + "\r\n";
    }
    request.head += "\r\n";
    return request;
}

class Driver {
public:
    explicit Driver(const Options &options)
        : port_(options.integer("port")),
          connections_(options.integer("connections")),
          start_(options.real("start")),
          deadline_(options.real("deadline")) {
        for (std::string line; std::getline(std::cin, line);) {
            Request &request = requests_.emplace_back(parse_request(line, options.text("header")));
            request.due += start_;
            request.sent = request.answered = deadline_;
        }
    }

    void run() {
        loop_.at(start_, [this] { begin(); });
        loop_.at(deadline_, [this] { loop_.stop(); });
        loop_.run();
        for (const Request &request : requests_) {
            std::printf("%.6f %.6f %.6f %d %zu\n", request.due, request.sent, request.answered,
                        request.status, request.content_length);
        }
    }

private:
    class Client : public Connection {
    public:
        Client(Driver &driver, int fd) : Connection(driver.loop_, fd), driver_(driver) {}

        void ask(Request &request, std::string_view bytes) {
            request_ = &request;
            send(bytes);
        }

    private:
        void received(const Message &response) override {
            const std::string_view status = response.second_word();
            std::from_chars(status.begin(), status.end(), request_->status);
            request_->content_length = response.content_length();
            if (response.closes_connection()) {
                close();
                return;
            }
            driver_.idle_.push_back(std::static_pointer_cast<Client>(shared_from_this()));
            driver_.finish(*std::exchange(request_, nullptr));
        }

        void closed() override {
            if (request_ != nullptr) {
                driver_.finish(*request_);
            }
        }

        Driver &driver_;
        Request *request_ = nullptr;
    };

    bool open_loop() const { return connections_ == 0; }
    bool all_sent() const { return sent_ == requests_.size(); }

    void begin() {
        if (requests_.empty()) {
            loop_.stop();
        } else if (open_loop()) {
            schedule_next();
        }
        while (!all_sent() && sent_ < connections_) {
            send_next();
        }
    }

    void schedule_next() {
        loop_.at(requests_[sent_].due, [this] {
            send_next();
            if (!all_sent()) {
                schedule_next();
            }
        });
    }

    void send_next() {
        Request &request = requests_[sent_++];
        request.sent = now();
        if (!open_loop()) {
            request.due = request.sent;
        }
        take_client()->ask(request, request.head + std::string(request.body_bytes, 'x'));
    }

    void finish(Request &request) {
        request.answered = now();
        if (++finished_ == requests_.size()) {
            loop_.stop();
        } else if (!open_loop() && !all_sent()) {
            send_next();
        }
    }

    std::shared_ptr<Client> take_client() {
        while (!idle_.empty()) {
            auto client = std::move(idle_.back());
            idle_.pop_back();
            if (client->is_open()) {
                return client;
            }
        }
        const int fd = start_connecting();
        auto client = std::make_shared<Client>(*this, fd);
        loop_.watch(fd, client);
        return client;
    }

    int start_connecting() {
        const int on = 1;
        const sockaddr_in from = loopback(0, 1 + opened_++ % source_addresses);
        const sockaddr_in to = loopback(port_);
        const int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
        must(setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on), "setsockopt");
        must(bind(fd, reinterpret_cast<const sockaddr *>(&from), sizeof from), "bind");
        const int result = connect(fd, reinterpret_cast<const sockaddr *>(&to), sizeof to);
        must(errno == EINPROGRESS ? 0 : result, "connect");
        return fd;
    }

    const int port_;
    const size_t connections_;  // of a closed loop; 0 is an open loop
    const double start_;
    const double deadline_;

    Loop loop_;
    std::vector<Request> requests_;
    std::vector<std::shared_ptr<Client>> idle_;
    size_t sent_ = 0;
    size_t finished_ = 0;
    int opened_ = 0;
};

}  // namespace
}  // namespace bench

int main(int argc, char **argv) {
    bench::Driver(bench::Options(argc, argv)).run();
}
