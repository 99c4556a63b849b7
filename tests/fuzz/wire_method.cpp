// The readers that find the method in an encoded request stay inside it, and can't be misled by
// a parameter whose value a client controls.

#include <string>

#include "core/request/methods.hpp"
#include "input.hpp"

namespace retry::fuzz {
namespace {

using namespace std::string_literals;

std::string big_endian(std::size_t value, int size) {
    std::string bytes;
    while (size-- > 0) {
        bytes.push_back(static_cast<char>(value >> (8 * size)));
    }
    return bytes;
}

std::string fastcgi(const std::string &value, const std::string &method) {
    const auto length = [](const std::string &text) {
        return text.size() < 128 ? big_endian(text.size(), 1)
                                 : big_endian(text.size() | 1U << 31, 4);
    };
    const auto pair = [&](const std::string &name, const std::string &text) {
        return length(name) + length(text) + name + text;
    };
    const std::string parameters = pair("QUERY_STRING", value) + pair("REQUEST_METHOD", method);
    return "\1\1\0\1\0\10\0\0\0\1\0\0\0\0\0\0\1\4\0\1"s + big_endian(parameters.size(), 2) +
           "\0\0"s + parameters + value;
}

std::string uwsgi(const std::string &value, const std::string &method) {
    const auto length = [](const std::string &text) {
        return big_endian(text.size(), 1) + big_endian(text.size() >> 8, 1);
    };
    std::string parameters;
    for (const std::string &text : {"QUERY_STRING"s, value, "REQUEST_METHOD"s, method}) {
        parameters += length(text) + text;
    }
    return '\0' + length(parameters) + '\0' + parameters + value;
}

std::string scgi(const std::string &value, const std::string &method) {
    const std::string parameters =
        "QUERY_STRING\0"s + value + "\0REQUEST_METHOD\0"s + method + '\0';
    return std::to_string(parameters.size()) + ':' + parameters + ',';
}

std::string http2(const std::string &value, const std::string &method) {
    const auto frame = [](char type, const std::string &payload) {
        return big_endian(payload.size(), 3) + type + "\0\0\0\0\1"s + payload;
    };
    return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, value) +
           frame(1, '\x42' + big_endian(method.size(), 1) + method + value);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
    const std::string_view bytes{reinterpret_cast<const char *>(data), size};
    for (const auto protocol : {RETRY_HTTP1, RETRY_HTTP2, RETRY_FASTCGI, RETRY_UWSGI, RETRY_SCGI}) {
        const std::string method = wire_method(protocol, bytes).value_or("");
        // HTTP/2 has indexes and Huffman codes.
        require(protocol == RETRY_HTTP2 || bytes.find(method) != std::string_view::npos,
                "a method is a part of the request");
    }

    Input in{data, size};
    const std::string method{in.field().substr(0, 100)};
    const std::string value{in.rest()};
    require(wire_method(RETRY_FASTCGI, fastcgi(value, method)) == method, "FastCGI reads back");
    require(wire_method(RETRY_UWSGI, uwsgi(value, method)) == method, "uwsgi reads back");
    require(wire_method(RETRY_HTTP2, http2(value, method)) == method, "HTTP/2 reads back");
    if (bytes.find('\0') == std::string_view::npos) {
        require(wire_method(RETRY_SCGI, scgi(value, method)) == method, "SCGI reads back");
    }
    return 0;
}

}  // namespace retry::fuzz
