// Whatever a request holds, a log line or a problem body parses back to the one record written.

#include <sys/mman.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <string>

#include "core/request/problem.hpp"
#include "input.hpp"
#include "telemetry/event_log.hpp"

namespace retry::fuzz {
namespace {

bool is_ascii(std::string_view text) {
    return std::all_of(text.begin(), text.end(), [](unsigned char c) { return c < 0x80; });
}

// A parse error escapes, and libFuzzer reports it.
nlohmann::json parse_record(std::string_view line, std::size_t fields, std::string_view trace_id) {
    require(line.find('\n') == line.size() - 1, "a record is one line");
    nlohmann::json record = nlohmann::json::parse(line);
    require(record.size() == fields, "a value adds no field");
    require(
        !is_ascii(trace_id) || record.at("trace_id").get<std::string>() == trace_id.substr(0, 128),
        "the trace id reads back from JSON");
    return record;
}

std::string unescape(std::string_view value) {
    std::string bytes;
    while (!value.empty()) {
        const bool escaped = value.starts_with("\\x");
        bytes += escaped
                     ? static_cast<char>(std::stoi(std::string{value.substr(2, 2)}, nullptr, 16))
                     : value.front();
        value.remove_prefix(escaped ? 4 : 1);
    }
    return bytes;
}

void check_error_log_line(const Event &event) {
    Buffer out;
    append_log_line(out, event);
    const std::string_view line = view(out);
    require(std::all_of(line.begin(), line.end(), [](char c) { return c >= ' ' && c < 0x7f; }),
            "a line is printable");
    const int fields = 5 + (event.refusals > 0) + event.dry_run;
    require(std::count(line.begin(), line.end(), '=') == fields &&
                std::count(line.begin(), line.end(), ' ') == fields + (event.outcome ? 2 : 0),
            "a value adds no field");
    const std::string_view value = line.substr(line.find('=') + 1);
    require(unescape(value.substr(0, value.find(' '))) == event.trace_id.substr(0, 128),
            "the trace id reads back from the line");
}

void check_json_line(const Event &event, const retry_log_facts_t &facts) {
    static const int file = memfd_create("log", 0);
    static JsonLog log{&file};
    lseek(file, 0, SEEK_SET);
    require(log.write(event, facts, Instant{1s}) == 0, "the line is written");
    std::string line(static_cast<std::size_t>(lseek(file, 0, SEEK_CUR)), '\0');
    require(pread(file, line.data(), line.size(), 0) > 0, "the line is in the file");

    const auto record =
        parse_record(line, 10 + (event.refusals > 0) + event.dry_run, event.trace_id);
    require(record.at("attempt") == event.attempt, "the attempt reads back");
    require(!is_ascii(view(facts.uri)) ||
                view(facts.uri).starts_with(record.at("uri").get<std::string>()),
            "the URI reads back");
}

void check_problem(const Problem &problem, std::string_view trace_id) {
    Buffer out;
    append_problem_json(out, problem, trace_id);
    require(parse_record(view(out), 7, trace_id).at("attempts") == problem.attempts,
            "the attempts read back");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size) {
    Input in{data, size};
    const std::uint64_t flags = in.number();
    const auto outcome = static_cast<Outcome>(in.number() % outcome_names.size());
    Event event{};
    event.attempt = static_cast<unsigned>(in.number());
    event.reason = Failure{in.number() % Failure::count};
    event.delay = Millis{in.number() % forever.count()};
    event.outcome = (flags & 1) != 0 ? std::optional{outcome} : std::nullopt;
    event.dry_run = (flags & 2) != 0;
    event.refusals = static_cast<unsigned>(flags >> 2);
    event.upstream = in.field();
    retry_log_facts_t facts{{}, text(in.field()), text(in.field()), text(in.field())};
    event.trace_id = in.rest();
    facts.trace_id = text(event.trace_id);

    check_error_log_line(event);
    check_json_line(event, facts);
    check_problem({outcome, event.reason, event.attempt, event.delay}, event.trace_id);
    return 0;
}

}  // namespace retry::fuzz
