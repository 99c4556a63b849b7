/*
 * Joins the remainder of a broken reply to its beginning. Both pass through the same request, so
 * the output filters see one header and one body.
 */

#ifndef NGX_RETRY_INTERNALS_JOIN_H
#define NGX_RETRY_INTERNALS_JOIN_H

#include "../state.h"

/* There is one for each break. */
struct ngx_retry_join_s {
    retry_remainder_t remainder;
    ngx_event_pipe_t pipe;

    /* Kept here while the remainder's own header is being swallowed */
    ngx_http_headers_out_t header;
    bool is_header_sent; /* xslt and image_filter hold it back until the body is whole */
};

/* Whether the reply that is under way is of a kind whose bytes can be counted and continued. */
bool ngx_retry_can_join(ngx_retry_ctx_t *ctx);
/* Before the body. Makes a reset HTTP/2 stream end the reply as a closed connection does. */
void ngx_retry_take_resets_for_breaks(ngx_retry_ctx_t *ctx);
/* After the break. Filters may still point into the reply's buffers, so these are left alone. */
void ngx_retry_leave_broken_reply(ngx_retry_ctx_t *ctx);
/* Runs create as if the client had asked for the remainder. */
ngx_int_t ngx_retry_ask_for_remainder(ngx_retry_ctx_t *ctx,
                                      ngx_int_t (*create)(ngx_retry_ctx_t *ctx));

/* Lets nginx process the remainder's header, up to the top header filter. */
ngx_int_t ngx_retry_start_swallowing_header(ngx_retry_ctx_t *ctx);
/* Returns whether the request's header was to be swallowed. */
bool ngx_retry_stop_swallowing_header(ngx_http_request_t *r);

#endif
