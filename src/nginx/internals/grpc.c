#include "grpc.h"

#include "pause.h"
#include "values.h"

/* The protocol's context is private, so its handler is run again to make a new one. */
ngx_int_t ngx_retry_renew_grpc(ngx_retry_ctx_t *ctx) {
    ngx_http_request_t *r = ctx->request;
    bool streamed = r->request_body_no_buffering;

    if (nginx_version >= 1029007 || ctx->pass != NGX_RETRY_GRPC || ctx->upstream->keepalive ||
        !ctx->attempt.touched_protocol) {
        return NGX_OK;
    }

    ngx_retry_captures_t captures = ngx_retry_protect_captures(r);
    ngx_retry_restore_captures(r, ctx->origin.captures);

    ngx_int_t rc = ngx_retry_run_paused(r, ctx->origin.handler);

    ngx_retry_restore_captures(r, captures);

    ngx_http_upstream_t *spare = r->upstream;
    r->upstream = ctx->upstream;
    r->request_body_no_buffering = streamed;

    if (rc != NGX_DONE) {
        return NGX_ERROR;
    }
    r->main->count--;
    ctx->upstream->input_filter_ctx = spare->input_filter_ctx;
    return NGX_OK;
}
