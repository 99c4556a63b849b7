#pragma once

#include <functional>

#include "loop.hpp"

namespace bench {

// A loopback address that accepts connections, refuses them, or drops their SYNs.
class Listener {
public:
    Listener(Loop &loop, sockaddr_in address, std::function<void(int fd)> accepted);

    void accept();
    void refuse();
    void drop_syns();

private:
    void accept_all();

    Loop &loop_;
    const sockaddr_in address_;
    const std::function<void(int fd)> accepted_;
    int fd_ = -1;
    bool dropping_ = false;
};

}  // namespace bench
