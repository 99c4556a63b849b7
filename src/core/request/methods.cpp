#include "core/request/methods.hpp"

#include <algorithm>
#include <array>
#include <cstddef>

#include "core/request/bytes.hpp"
#include "core/text.hpp"

namespace retry {
namespace {

using Method = std::optional<std::string>;

constexpr const char *unreadable = "";
constexpr std::string_view method_parameter = "REQUEST_METHOD";

struct Parameter {
    std::string_view name;
    std::string_view value;
};

// Servers disagree on which of two equal names counts, so two different methods are unreadable.
Method find_method(Bytes in, Parameter (*next)(Bytes &)) {
    Method method;
    while (!in.empty()) {
        const Parameter parameter = next(in);
        if (parameter.name == method_parameter) {
            method =
                !method || method == parameter.value ? std::string(parameter.value) : unreadable;
        }
    }
    return method;
}

Parameter fastcgi_parameter(Bytes &in) {
    const auto length = [&] {
        const std::size_t first = in.big_endian(1);
        return first < 0x80 ? first : (first & 0x7f) << 24 | in.big_endian(3);
    };
    const std::size_t name = length();
    const std::size_t value = length();
    return {in.take(name), in.take(value)};
}

Parameter uwsgi_parameter(Bytes &in) {
    const auto string = [&] {
        const std::size_t low = in.big_endian(1);
        return in.take(low | in.big_endian(1) << 8);
    };
    return {string(), string()};
}

Parameter scgi_parameter(Bytes &in) {
    return {in.until('\0'), in.until('\0')};
}

// nginx sends BEGIN_REQUEST, and then all parameters in one record.
Method fastcgi_method(Bytes in) {
    in.take(16 + 4);
    const std::size_t size = in.big_endian(2);
    in.take(2);
    return find_method(Bytes{in.take(size)}, fastcgi_parameter);
}

Method uwsgi_method(Bytes in) {
    in.take(1);
    const std::size_t low = in.big_endian(1);
    const std::size_t size = low | in.big_endian(1) << 8;
    in.take(1);
    return find_method(Bytes{in.take(size)}, uwsgi_parameter);
}

Method scgi_method(Bytes in) {
    in.until(':');
    return find_method(in, scgi_parameter);
}

// The character of a Huffman code (RFC 7541, appendix B), of those that a method can have; else 0.
char huffman_character(unsigned code, unsigned bits) {
    if (bits == 6) {
        return code == 0x21 ? 'A' : code == 0x16 ? '-' : code == 0x22 ? '_' : '\0';
    }
    if (bits == 7 && code >= 0x5d && code <= 0x73) {
        return "BCDEFGHIJKLMNOPQRSTUVWY"[code - 0x5d];
    }
    return bits != 8 ? '\0' : code == 0xfc ? 'X' : code == 0xfd ? 'Z' : '\0';
}

// nginx uses Huffman code where it is shorter, as for PROPFIND.
std::string huffman_method(std::string_view bytes) {
    std::string method;
    unsigned code = 0;
    unsigned bits = 0;
    for (std::size_t bit = 0; bit < 8 * bytes.size() && bits < 8; ++bit) {
        code = code << 1 | (static_cast<unsigned char>(bytes[bit / 8]) >> (7 - bit % 8) & 1);
        if (const char c = huffman_character(code, ++bits)) {
            method += c;
            code = bits = 0;
        }
    }
    const bool ends_in_padding = bits < 8 && code == (1U << bits) - 1;
    return ends_in_padding ? method : unreadable;
}

// nginx puts :method first: as an index for GET and POST, else as a literal (RFC 7541).
Method hpack_method(Bytes in) {
    switch (in.big_endian(1)) {
        case 0x82:
            return "GET";
        case 0x83:
            return "POST";
        case 0x42: {
            const std::size_t length = in.big_endian(1);
            const std::size_t size = length & 0x7f;
            if (size == 0x7f) {
                return unreadable;
            }
            return length == size ? std::string(in.take(size)) : huffman_method(in.take(size));
        }
        default:
            return unreadable;
    }
}

struct HeadersFrame {
    std::uint32_t stream = 0;
    std::string_view payload;
};

HeadersFrame find_headers_frame(Bytes in) {
    constexpr std::size_t preface_size = 24;
    constexpr std::size_t headers_frame = 1;
    in.take(preface_size);
    while (!in.empty()) {
        const std::size_t size = in.big_endian(3);
        const std::size_t type = in.big_endian(1);
        in.take(1);
        const auto stream = static_cast<std::uint32_t>(in.big_endian(4));
        const std::string_view payload = in.take(size);
        if (type == headers_frame) {
            return {stream, payload};
        }
    }
    return {};
}

bool allows_wire_method(const Policy &policy, const retry_request_facts_t &request) {
    const Method sent = wire_method(request.protocol, view(request.head));
    return policy.allows(sent ? *sent : view(request.method));
}

}  // namespace

Method wire_method(retry_protocol_t protocol, std::string_view head) {
    Bytes in{head};
    switch (protocol) {
        case RETRY_HTTP1:
            return std::string(in.until(' '));
        case RETRY_HTTP2:
            return hpack_method(Bytes{find_headers_frame(in).payload});
        case RETRY_FASTCGI:
            return fastcgi_method(in);
        case RETRY_UWSGI:
            return uwsgi_method(in);
        case RETRY_SCGI:
            return scgi_method(in);
        case RETRY_MEMCACHED:
            break;
    }
    return std::nullopt;
}

std::uint32_t http2_stream(std::string_view head) {
    return find_headers_frame(Bytes{head}).stream;
}

bool is_get(const retry_request_facts_t &request) {
    return view(request.client_method) == "GET" &&
           wire_method(request.protocol, view(request.head)) == "GET";
}

bool only_reads(const retry_request_facts_t &request) {
    const auto reads = [](std::string_view method) {
        static constexpr auto methods = std::to_array<std::string_view>(
            {"GET", "HEAD", "OPTIONS", "TRACE", "PROPFIND", "REPORT", "SEARCH", "QUERY"});
        return std::ranges::find(methods, method) != methods.end();
    };
    const Method sent = wire_method(request.protocol, view(request.head));
    return (request.client_method.size == 0 || reads(view(request.client_method))) &&
           reads(sent ? *sent : view(request.method));
}

bool methods_allow_replay(const Policy &policy, const retry_request_facts_t &request) {
    return (request.client_method.size == 0 || policy.allows(view(request.client_method))) &&
           allows_wire_method(policy, request);
}

bool is_sent_as_read(const Policy &policy, const retry_request_facts_t &request) {
    return policy.allows(view(request.method)) && allows_wire_method(policy, request);
}

}  // namespace retry
