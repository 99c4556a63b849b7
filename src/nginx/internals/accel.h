/* What the parsers of X-Accel headers change at once, even in a reply that is then dropped. */

#ifndef NGX_RETRY_INTERNALS_ACCEL_H
#define NGX_RETRY_INTERNALS_ACCEL_H

#include "../state.h"

static ngx_inline ngx_retry_accel_t ngx_retry_accel(ngx_http_request_t *r) {
    return (ngx_retry_accel_t){r->headers_out.override_charset, r->limit_rate, r->limit_rate_set,
                               r->upstream->buffering};
}

static ngx_inline void ngx_retry_set_accel(ngx_http_request_t *r, ngx_retry_accel_t accel) {
    r->headers_out.override_charset = accel.override_charset;
    r->limit_rate = accel.limit_rate;
    r->limit_rate_set = accel.limit_rate_set;
    r->upstream->buffering = accel.buffering;
}

#endif
