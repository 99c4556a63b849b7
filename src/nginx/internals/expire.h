/* Makes it look as if one of nginx's own timers had fired. The request may be gone afterwards. */

#ifndef NGX_RETRY_INTERNALS_EXPIRE_H
#define NGX_RETRY_INTERNALS_EXPIRE_H

#include "../state.h"

static ngx_inline void ngx_retry_expire_connection(ngx_retry_ctx_t *ctx) {
    ngx_connection_t *c = ctx->upstream->peer.connection;

    if (c) {
        ctx->connection.expired = true;
        c->read->timedout = 1;
        c->write->timedout = 1;
        c->read->handler(c->read);
    }
}

static ngx_inline void ngx_retry_expire_lookup(ngx_retry_ctx_t *ctx) {
    ctx->connection.expired = true;
    ctx->lookup->state = NGX_RESOLVE_TIMEDOUT;
    ctx->lookup->handler(ctx->lookup);
}

#endif
