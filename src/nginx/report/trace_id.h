/* The id that ties a request's log lines and its 503 together. */

#ifndef NGX_RETRY_REPORT_TRACE_ID_H
#define NGX_RETRY_REPORT_TRACE_ID_H

#include "../state.h"

ngx_int_t ngx_retry_add_own_id(ngx_conf_t *cf);
/* With ctx, it is found once and stays the same. */
retry_text_t ngx_retry_trace_id(ngx_http_request_t *r, ngx_retry_ctx_t *ctx);

#endif
