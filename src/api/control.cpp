#include "core/control.hpp"

#include "bridge.hpp"

using namespace retry;
using namespace retry::api;

struct retry_order_s : Order {
    using Order::Order;
};

namespace {

unsigned refuse(const Refusal &refusal, retry_message_t *json) {
    Buffer out;
    out.append(std::string_view{R"({"error":)"});
    append_json_string(out, refusal.what());
    out.append(std::string_view{"}\n"});
    store(view(out), json);
    return refusal.status;
}

}  // namespace

unsigned retry_control_refuse(unsigned status, const char *why, retry_message_t *json) {
    return guarded([&] { return refuse({status, why}, json); });
}

unsigned retry_order_create(retry_gateway_t *gateway, bool pauses, const retry_text_t *arguments,
                            size_t count, retry_time_parser_pt parse_time, retry_msec_t now,
                            retry_order_t **order, retry_message_t *json) {
    return guarded([&]() -> unsigned {
        try {
            auto made = std::make_unique<retry_order_t>(*gateway, pauses, views(arguments, count),
                                                        parse_time);
            made->carry_out(instant(now));
            *order = made.release();
            return 0;
        } catch (const Refusal &refusal) {
            return refuse(refusal, json);
        }
    });
}

unsigned retry_order_answer(const retry_order_t *order, retry_msec_t now, retry_message_t *json) {
    return guarded([&] {
        const auto answer = order->answer(instant(now));
        store(answer ? answer->json : "", json);
        return answer ? answer->status : 0;
    });
}

void retry_order_destroy(retry_order_t *order) {
    delete order;
}
