/* Writes the core's log lines. A fault here never fails a request. */

#ifndef NGX_RETRY_REPORT_LOG_H
#define NGX_RETRY_REPORT_LOG_H

#include "../state.h"

void ngx_retry_log(ngx_retry_ctx_t *ctx, const retry_verdict_t *verdict);

#endif
