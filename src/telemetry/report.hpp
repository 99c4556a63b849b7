#pragma once

#include <string>

// A long answer in pieces, so that the worker can serve requests between them.
struct retry_report_s {
    retry_report_s() = default;
    retry_report_s(const retry_report_s &) = delete;
    retry_report_s &operator=(const retry_report_s &) = delete;
    virtual ~retry_report_s() = default;

    virtual bool done() const = 0;
    // Valid until the next call.
    virtual const std::string &next() = 0;
};
