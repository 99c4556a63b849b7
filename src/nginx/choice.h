/* Finds a server for each connection: the balancer offers, and the core takes or skips. */

#ifndef NGX_RETRY_CHOICE_H
#define NGX_RETRY_CHOICE_H

#include "state.h"

/* Returns as the balancer's peer.get() does. */
ngx_int_t ngx_retry_choose_server(ngx_retry_ctx_t *ctx);

/* The connection has ended, or got its reply. */
static ngx_inline void ngx_retry_stop_watching_connection(ngx_retry_ctx_t *ctx) {
    if (ctx->connecting.next) {
        ngx_queue_remove(&ctx->connecting);
        ctx->connecting.next = NULL;
    }
}

#endif
