/* A protocol's context is private, so its handler is run again to make a new one. */

#ifndef NGX_RETRY_INTERNALS_RENEW_H
#define NGX_RETRY_INTERNALS_RENEW_H

#include "../state.h"

/* Returns the new upstream, for which the handler has raised r->main->count; NULL on failure. */
ngx_http_upstream_t *ngx_retry_run_handler_again(ngx_retry_ctx_t *ctx);
/* Gives the request's upstream a new context, if reinit_request() would leave something behind. */
ngx_int_t ngx_retry_renew_protocol(ngx_retry_ctx_t *ctx);

#endif
