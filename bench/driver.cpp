// A load driver for loopback; suite/driver.py describes the options.
// It prints one line for each request: "request broken due answered status", with status 0 where
// no answer came. In an open loop a request is due on schedule, however late it could be sent.

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <random>
#include <utility>

#include "connection.hpp"
#include "options.hpp"

namespace bench {
namespace {

// One source address has too few ports for the largest runs.
constexpr int source_addresses = 16;

std::string make_request_tail(const Options &options) {
    std::string tail = " HTTP/1.1\r\nHost: bench\r\n";
    if (const std::string &header = options.text("header"); !header.empty()) {
        tail += header + "\r\n";
    }
    const int size = options.integer("body_bytes");
    if (size > 0) {
        tail += "Content-Length: " + std::to_string(size) + "\r\n";
    }
    return tail + "\r\n" + std::string(size, 'x');
}

class Driver {
public:
    explicit Driver(const Options &options)
        : port_(options.integer("port")),
          first_(options.integer("first")),
          total_(options.integer("requests")),
          connections_(options.integer("connections")),
          rate_(options.real("rate")),
          start_(options.real("start")),
          deadline_(options.real("deadline")),
          method_(options.text("method")),
          tail_(make_request_tail(options)),
          broken_prefix_(options.text("broken_prefix")),
          broken_(options.real("broken_share")),
          random_(options.integer("seed")) {
        requests_.reserve(total_);
    }

    void run() {
        loop_.at(start_, [this] { begin(); });
        loop_.at(deadline_, [this] { loop_.stop(); });
        loop_.run();
        int number = first_;
        for (const Request &request : requests_) {
            std::printf("%d %d %.6f %.6f %d\n", number++, static_cast<int>(request.broken),
                        request.due, request.answered, request.status);
        }
    }

private:
    struct Request {
        bool broken;
        double due;
        double answered;
        int status;
    };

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

    bool open_loop() const { return rate_ > 0; }

    void begin() {
        if (open_loop()) {
            send_on_schedule(start_);
            return;
        }
        while (requests_.size() < std::min(connections_, total_)) {
            send(now());
        }
    }

    void send_on_schedule(double due) {
        send(due);
        if (requests_.size() < total_) {
            const double next = start_ + static_cast<double>(requests_.size()) / rate_;
            loop_.at(next, [this, next] { send_on_schedule(next); });
        }
    }

    void send(double due) {
        const std::string number = std::to_string(first_ + requests_.size());
        Request &request = requests_.emplace_back(Request{broken_(random_), due, deadline_, 0});
        const std::string prefix = request.broken ? broken_prefix_ : "/";
        take_client()->ask(request, method_ + " " + prefix + number + tail_);
    }

    void finish(Request &request) {
        request.answered = now();
        if (++finished_ == total_) {
            loop_.stop();
        } else if (!open_loop() && requests_.size() < total_) {
            send(request.answered);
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
    const int first_;
    const size_t total_;
    const size_t connections_;
    const double rate_;
    const double start_;
    const double deadline_;
    const std::string method_;
    const std::string tail_;
    const std::string broken_prefix_;
    std::bernoulli_distribution broken_;
    std::mt19937 random_;

    Loop loop_;
    std::vector<Request> requests_;  // reserved in full, so that clients can point into it
    std::vector<std::shared_ptr<Client>> idle_;
    size_t finished_ = 0;
    int opened_ = 0;
};

}  // namespace
}  // namespace bench

int main(int argc, char **argv) {
    bench::Driver(bench::Options(argc, argv)).run();
}
