#include "drain.h"

static bool can_keep_connection(ngx_http_upstream_t *u, retry_protocol_t protocol) {
    if (!u->request_body_sent || u->headers_in.connection_close ||
        u->headers_in.content_length_n > RETRY_LARGEST_DRAIN) {
        return false;
    }

    switch (protocol) {
        case RETRY_HTTP1:
            /* reinit_request() doesn't reset the parser of trailers. */
            return u->headers_in.chunked ? !u->conf->pass_trailers
                                         : u->headers_in.content_length_n >= 0;
        case RETRY_HTTP2:
        case RETRY_FASTCGI:
            return true;
        default:
            return false;
    }
}

static void discard_output(ngx_http_upstream_t *u) {
    while (u->out_bufs) {
        ngx_chain_t *cl = u->out_bufs;

        u->out_bufs = cl->next;
        cl->next = u->free_bufs;
        u->free_bufs = cl;
    }
}

ngx_int_t ngx_retry_drain(ngx_http_upstream_t *u) {
    ssize_t size = u->buffer.last - u->buffer.pos;
    ngx_int_t rc = NGX_OK;

    if (size > 0) {
        u->state->response_length += size;
        u->buffer.last = u->buffer.pos;
        rc = u->input_filter(u->input_filter_ctx, size);
        discard_output(u);
    }

    /* At the end of the body the filter has set u->keepalive. */
    if (rc == NGX_ERROR || u->error || u->length == 0 ||
        u->state->response_length > RETRY_LARGEST_DRAIN) {
        return NGX_ERROR;
    }

    u->buffer.pos = u->buffer.start;
    u->buffer.last = u->buffer.start;
    return NGX_AGAIN;
}

ngx_int_t ngx_retry_start_drain(ngx_retry_ctx_t *ctx, retry_protocol_t protocol) {
    ngx_http_upstream_t *u = ctx->upstream;

    if (u->keepalive) {
        /* The reply has no body. */
        u->keepalive = u->buffer.pos == u->buffer.last;
        return NGX_ERROR;
    }

    u->length = -1;
    if (ctx->connection.blamed || !can_keep_connection(u, protocol) ||
        u->input_filter_init(u->input_filter_ctx) == NGX_ERROR) {
        return NGX_ERROR;
    }

    /* A length of -1 means fastcgi_keep_conn off, which the unbuffered filter would ignore. */
    if (u->pipe && u->pipe->length == -1 && protocol == RETRY_FASTCGI) {
        return NGX_ERROR;
    }

    return ngx_retry_drain(u);
}
