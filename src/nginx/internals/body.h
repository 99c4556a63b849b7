/* Keeps a copy of a streamed request body, and plays it back before the rest of the stream. */

#ifndef NGX_RETRY_INTERNALS_BODY_H
#define NGX_RETRY_INTERNALS_BODY_H

#include "../state.h"

/* Called with what nginx is about to frame and send. Past the limit, the copy is dropped. */
void ngx_retry_record_body(ngx_retry_ctx_t *ctx, ngx_chain_t *in);
void ngx_retry_drop_body(ngx_retry_ctx_t *ctx);
/* Before an attempt. Does nothing unless an earlier one has taken some of the body. */
ngx_int_t ngx_retry_replay_body(ngx_retry_ctx_t *ctx);

#define ngx_retry_is_body_lost(ctx) ((ctx)->body.was_read && (ctx)->body.room < 0)

#endif
