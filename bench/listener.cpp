#include "listener.hpp"

#include <linux/filter.h>
#include <sys/socket.h>

#include <utility>

namespace bench {

Listener::Listener(Loop &loop, sockaddr_in address, std::function<void(int fd)> accepted)
    : loop_(loop), address_(address), accepted_(std::move(accepted)) {}

void Listener::accept() {
    const int on = 1;
    if (std::exchange(dropping_, false)) {
        must(setsockopt(fd_, SOL_SOCKET, SO_DETACH_FILTER, &on, sizeof on), "SO_DETACH_FILTER");
    }
    if (fd_ >= 0) {
        return;
    }
    fd_ = must(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket");
    must(setsockopt(fd_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "SO_REUSEADDR");
    must(bind(fd_, reinterpret_cast<const sockaddr *>(&address_), sizeof address_), "bind");
    must(listen(fd_, SOMAXCONN), "listen");
    loop_.watch(fd_, [this] { accept_all(); });
}

void Listener::refuse() {
    if (fd_ >= 0) {
        loop_.close(std::exchange(fd_, -1));
    }
    dropping_ = false;
}

// A filter on the listening socket needs no privilege, and spares established connections.
void Listener::drop_syns() {
    accept();
    sock_filter keep_nothing = BPF_STMT(BPF_RET | BPF_K, 0);
    const sock_fprog filter{1, &keep_nothing};
    must(setsockopt(fd_, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), "SO_ATTACH_FILTER");
    dropping_ = true;
}

void Listener::accept_all() {
    for (int fd = 0; (fd = accept4(fd_, nullptr, nullptr, SOCK_NONBLOCK)) >= 0;) {
        accepted_(fd);
    }
}

}  // namespace bench
