/* Reads the body of a failed reply with the protocol's own filter, to keep the connection. */

#ifndef NGX_RETRY_INTERNALS_DRAIN_H
#define NGX_RETRY_INTERNALS_DRAIN_H

#include "../state.h"

/* Both return as process_header(): NGX_AGAIN asks nginx for more; NGX_ERROR closes the attempt. */
ngx_int_t ngx_retry_start_drain(ngx_retry_ctx_t *ctx, retry_protocol_t protocol);
ngx_int_t ngx_retry_drain(ngx_http_upstream_t *u);

#endif
