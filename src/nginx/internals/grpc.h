/* Before nginx 1.29.7, gRPC's reinit_request() keeps frames queued for the old connection. */

#ifndef NGX_RETRY_INTERNALS_GRPC_H
#define NGX_RETRY_INTERNALS_GRPC_H

#include "../state.h"

/* Drops such frames, if there can be any. */
ngx_int_t ngx_retry_renew_grpc(ngx_retry_ctx_t *ctx);

#endif
