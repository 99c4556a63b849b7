#include "join.h"

#include "accel.h"
#include "cache.h"

/* Set from process_header() to the header filter. No other request runs in between. */
static ngx_retry_ctx_t *swallowing;

bool ngx_retry_can_join(ngx_retry_ctx_t *ctx) {
    ngx_http_request_t *r = ctx->request;
    ngx_event_pipe_t *pipe = ctx->upstream->pipe;

    return ctx->upstream->headers_in.etag && r == r->main && !r->header_only &&
           r->headers_in.content_length_n <= 0 && !r->headers_in.chunked && pipe &&
           !pipe->downstream_error && ngx_http_get_module_ctx(r, ngx_http_retry_module) == ctx;
}

/* The input filters of proxy_http_version 2, which are the same for every request. */
static ngx_event_pipe_input_filter_pt http2_pipe_filter;
static ngx_int_t (*http2_filter)(void *data, ssize_t bytes);

static off_t size_of(ngx_chain_t *cl) {
    off_t size = 0;

    for (; cl; cl = cl->next) {
        size += ngx_buf_size(cl->buf);
    }
    return size;
}

/* The filters queue bytes beyond Content-Length before they fail. Those must not be sent. */
static ngx_int_t check_length(ngx_http_request_t *r, off_t queued) {
    off_t length = r->upstream->headers_in.content_length_n;
    return ngx_retry_ctx(r->upstream)->passed + queued <= length ? NGX_OK : NGX_ERROR;
}

static ngx_int_t pipe_filter(ngx_event_pipe_t *pipe, ngx_buf_t *b) {
    if (!pipe->upstream_error && http2_pipe_filter(pipe, b) == NGX_ERROR) {
        pipe->upstream_error = 1;
        return check_length(pipe->input_ctx,
                            size_of(pipe->in) + size_of(pipe->writing) + size_of(pipe->out));
    }
    return NGX_OK;
}

static ngx_int_t unbuffered_filter(void *data, ssize_t bytes) {
    ngx_http_request_t *r = data;

    if (!r->upstream->error && http2_filter(r, bytes) == NGX_ERROR) {
        r->upstream->error = 1;
        return check_length(r, size_of(r->upstream->out_bufs));
    }
    return NGX_OK;
}

/* After a filter's error nginx would abort the request, with no flush for a diversion to catch. */
void ngx_retry_take_resets_for_breaks(ngx_retry_ctx_t *ctx) {
    ngx_http_upstream_t *u = ctx->upstream;

    if (ctx->pass == NGX_RETRY_PROXY && u->conf->preserve_output &&
        u->input_filter != unbuffered_filter) {
        http2_pipe_filter = u->pipe->input_filter;
        http2_filter = u->input_filter;
        u->pipe->input_filter = pipe_filter;
        u->input_filter = unbuffered_filter;
    }
}

void ngx_retry_leave_broken_reply(ngx_retry_ctx_t *ctx) {
    ngx_http_request_t *r = ctx->request;
    ngx_http_upstream_t *u = ctx->upstream;
    ngx_event_t *write = r->connection->write;

    ctx->origin.accel = ngx_retry_accel(r);
    ngx_retry_leave_cache(r);

    ngx_memzero(&u->buffer, sizeof(ngx_buf_t));
    u->out_bufs = NULL;
    u->busy_bufs = NULL;
    u->free_bufs = NULL;
    ctx->passed = 0;

    ctx->join->pipe =
        (ngx_event_pipe_t){.input_filter = u->pipe->input_filter, .input_ctx = u->pipe->input_ctx};
    u->pipe = &ctx->join->pipe;

    /* Nothing is sent to the client during the wait, so send_timeout must not run. */
    if (write->timer_set && !write->delayed) {
        ngx_del_timer(write);
    }
}

static bool is_condition(ngx_table_elt_t *h) {
    return ngx_retry_has_prefix(h->key, ngx_retry_literal("if-")) ||
           ngx_retry_is_word(h->key, ngx_retry_literal("range"));
}

static ngx_int_t add(ngx_list_t *headers, ngx_table_elt_t header) {
    ngx_table_elt_t *h = ngx_list_push(headers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = header;
#if (nginx_version >= 1023000)
    h->next = NULL;
#endif
    return NGX_OK;
}

static ngx_int_t add_new(ngx_list_t *headers, ngx_str_t name, const char *lowercase,
                         ngx_str_t value) {
    return add(headers, (ngx_table_elt_t){.hash = ngx_hash_key((u_char *)lowercase, name.len),
                                          .key = name,
                                          .value = value,
                                          .lowcase_key = (u_char *)lowercase});
}

static ngx_int_t list_headers(ngx_http_request_t *r, ngx_list_part_t *clients,
                              retry_remainder_t *remainder) {
    ngx_list_t *headers = &r->headers_in.headers;
    u_char *range = ngx_pnalloc(r->pool, sizeof("bytes=-") + 2 * NGX_INT64_LEN);

    if (range == NULL || ngx_list_init(headers, r->pool, 16, sizeof(ngx_table_elt_t)) != NGX_OK) {
        return NGX_ERROR;
    }

    for (ngx_list_part_t *part = clients; part; part = part->next) {
        for (ngx_uint_t i = 0; i < part->nelts; i++) {
            ngx_table_elt_t *h = (ngx_table_elt_t *)part->elts + i;

            if (!is_condition(h) && add(headers, *h) != NGX_OK) {
                return NGX_ERROR;
            }
        }
    }

    size_t size = ngx_sprintf(range, "bytes=%uL-%uL", remainder->first, remainder->last) - range;
    if (add_new(headers, ngx_retry_literal("Range"), "range", (ngx_str_t){size, range}) != NGX_OK) {
        return NGX_ERROR;
    }
    return add_new(headers, ngx_retry_literal("If-Range"), "if-range",
                   ngx_retry_str(remainder->etag));
}

ngx_int_t ngx_retry_ask_for_remainder(ngx_retry_ctx_t *ctx,
                                      ngx_int_t (*create)(ngx_retry_ctx_t *ctx)) {
    ngx_http_request_t *r = ctx->request;
    ngx_http_headers_in_t clients = r->headers_in;

#if (nginx_version >= 1023000)
    /* FastCGI, uwsgi and SCGI link headers of one name, and must do so again for the new list. */
    r->headers_in.multi = 0;
    r->headers_in.multi_linked = 0;
#endif

    ngx_int_t rc = list_headers(r, &clients.headers.part, &ctx->join->remainder);
    if (rc == NGX_OK) {
        rc = create(ctx);
    }
    r->headers_in = clients;
    return rc;
}

ngx_int_t ngx_retry_start_swallowing_header(ngx_retry_ctx_t *ctx) {
    ngx_http_request_t *r = ctx->request;

    ngx_retry_set_accel(r, ctx->origin.accel);
    ctx->join->header = r->headers_out;
    ctx->join->is_header_sent = r->header_sent;
    ngx_memzero(&r->headers_out, sizeof(ngx_http_headers_out_t));
    r->header_sent = 0;
    swallowing = ctx;

    return ngx_list_init(&r->headers_out.headers, r->pool, 16, sizeof(ngx_table_elt_t));
}

bool ngx_retry_stop_swallowing_header(ngx_http_request_t *r) {
    if (swallowing == NULL || swallowing->request != r) {
        return false;
    }
    r->headers_out = swallowing->join->header;
    r->header_sent = swallowing->join->is_header_sent;
    swallowing = NULL;
    return true;
}
