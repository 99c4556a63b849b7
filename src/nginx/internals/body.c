#include "body.h"

/* Marks the buffers that play the copy back. */
#define REPLAY_TAG ((ngx_buf_tag_t)ngx_retry_replay_body)

RETRY_RARE void ngx_retry_drop_body(ngx_retry_ctx_t *ctx) {
    /* Once the copy has been replayed, unsent buffers may still point into it. */
    for (ngx_chain_t *cl = ctx->body.blocks; cl && !ctx->body.was_replayed; cl = cl->next) {
        ngx_pfree(ctx->request->pool, cl->buf->start);
    }
    ctx->body.blocks = NULL;
    ctx->body.room = -1;
}

/* Each block is twice the size of the last, so that many small pieces waste nothing. */
static ngx_buf_t *block_with_room(ngx_retry_ctx_t *ctx, size_t wanted) {
    ngx_chain_t *newest = ctx->body.blocks;

    if (newest && newest->buf->last < newest->buf->end) {
        return newest->buf;
    }

    size_t doubled = newest ? 2 * (size_t)ngx_buf_size(newest->buf) : 0;
    size_t size = ngx_max(wanted, doubled);
    ngx_chain_t *cl = ngx_alloc_chain_link(ctx->request->pool);
    ngx_buf_t *block =
        ngx_create_temp_buf(ctx->request->pool, ngx_min(size, (size_t)ctx->body.room));
    if (cl == NULL || block == NULL) {
        return NULL;
    }

    *cl = (ngx_chain_t){block, newest};
    ctx->body.blocks = cl;
    return block;
}

static ngx_int_t record(ngx_retry_ctx_t *ctx, ngx_buf_t *piece) {
    if (piece->in_file || ngx_buf_size(piece) > ctx->body.room) {
        return NGX_ERROR;
    }

    for (u_char *pos = piece->pos; pos < piece->last;) {
        ngx_buf_t *block = block_with_room(ctx, piece->last - pos);
        if (block == NULL) {
            return NGX_ERROR;
        }

        ssize_t size = ngx_min(piece->last - pos, block->end - block->last);
        block->last = ngx_cpymem(block->last, pos, size);
        ctx->body.room -= size;
        pos += size;
    }
    ctx->body.has_end |= piece->last_buf;
    return NGX_OK;
}

void ngx_retry_record_body(ngx_retry_ctx_t *ctx, ngx_chain_t *in) {
    /* HTTP/2 also comes here with nothing, to send its own frames. */
    if (in) {
        ctx->body.was_read = true;
        ctx->attempt.took_body = true;
    }

    for (ngx_chain_t *cl = in; cl && ctx->body.room >= 0; cl = cl->next) {
        if (cl->buf != ctx->origin.head && cl->buf->tag != REPLAY_TAG &&
            record(ctx, cl->buf) != NGX_OK) {
            ngx_retry_drop_body(ctx);
        }
    }
}

static bool is_queued(ngx_http_request_body_t *rb, ngx_buf_t *b) {
    for (ngx_chain_t *cl = rb->bufs; cl; cl = cl->next) {
        if (cl->buf == b) {
            return true;
        }
    }
    return false;
}

static ngx_int_t queue_first(ngx_http_request_t *r, ngx_buf_t piece) {
    ngx_chain_t *cl = ngx_alloc_chain_link(r->pool);
    ngx_buf_t *b = ngx_alloc_buf(r->pool);
    if (cl == NULL || b == NULL) {
        return NGX_ERROR;
    }

    *b = piece;
    b->tag = REPLAY_TAG;
    b->flush = 1;
    *cl = (ngx_chain_t){b, r->request_body->bufs};
    r->request_body->bufs = cl;
    return NGX_OK;
}

/* nginx sends r->request_body->bufs after the header, and then reads on. */
ngx_int_t ngx_retry_replay_body(ngx_retry_ctx_t *ctx) {
    ngx_http_request_t *r = ctx->request;
    ngx_http_request_body_t *rb = r->request_body;

    if (!ctx->body.was_read) {
        return NGX_OK;
    }
    ctx->body.was_read = false;
    ctx->body.was_replayed = true;

    /* nginx reads more of the body only when the old connection's buffers are marked as sent. */
    for (ngx_chain_t *cl = rb->busy; cl; cl = cl->next) {
        if (!is_queued(rb, cl->buf)) {
            cl->buf->pos = cl->buf->last;
        }
    }

    if (ctx->body.has_end && queue_first(r, (ngx_buf_t){.last_buf = 1}) != NGX_OK) {
        return NGX_ERROR;
    }
    for (ngx_chain_t *cl = ctx->body.blocks; cl; cl = cl->next) {
        if (queue_first(r, *cl->buf) != NGX_OK) {
            return NGX_ERROR;
        }
    }
    return NGX_OK;
}
