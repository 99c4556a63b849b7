#include "core/upstream/group.hpp"

namespace retry {

Group::Group(const retry_group_facts_t &facts)
    : name_(view(facts.name)),
      list_(facts.balancer == RETRY_FOREIGN ? retry_server_list_t{} : facts.servers),
      signature_(facts.signature),
      balancer_(facts.balancer),
      resolves_(facts.resolves) {
    for_each_server(list_, [&](const retry_server_t &server) {
        servers_.try_emplace(std::string(view(server.address)));
        return true;
    });
    for (auto &[address, server] : servers_) {
        server.set_names(name_, address);
    }
    if (servers_.size() == 1 && !resolves_) {
        only_server_ = &servers_.begin()->second;
        only_server_->set_alone();
    }
}

std::string Group::version() const {
    std::string addresses;
    for (const auto &[address, server] : servers_) {
        addresses.append(address).append(" ");
    }
    return fmt::format("{} {} {}", name_, signature_, std::hash<std::string>{}(addresses));
}

void Group::attach() {
    for_each_server(list_, [&](const retry_server_t &listed) {
        if (const auto known = servers_.find(view(listed.address)); known != servers_.end()) {
            by_handle_.emplace(listed.handle, &known->second);
        }
        return true;
    });
}

}  // namespace retry
