#include "trace_id.h"

#include "../internals/values.h"
#include "headers.h"

/*
 * $request_id is new at each reading unless a directive names it, and naming it here would change
 * that for Lua and njs. So the module keeps its first reading in a hidden variable.
 */
static ngx_int_t get_own_id(ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t data) {
    ngx_str_t name = ngx_string("request_id");

    ngx_http_variable_value_t *id =
        ngx_http_get_variable(r, &name, ngx_hash_key(name.data, name.len));
    if (id == NULL) {
        return NGX_ERROR;
    }
    *v = *id;
    return NGX_OK;
}

ngx_int_t ngx_retry_add_own_id(ngx_conf_t *cf) {
    ngx_retry_main_conf_t *rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_retry_module);
    ngx_str_t name = ngx_string("retry_internal_id");

    ngx_http_variable_t *v = ngx_http_add_variable(cf, &name, NGX_HTTP_VAR_NOHASH);
    if (v == NULL) {
        return NGX_ERROR;
    }
    v->get_handler = get_own_id;

    rmcf->own_id_index = ngx_http_get_variable_index(cf, &name);
    return rmcf->own_id_index == NGX_ERROR ? NGX_ERROR : NGX_OK;
}

static ngx_str_t find_trace_id(ngx_http_request_t *r, ngx_retry_loc_conf_t *conf) {
    ngx_retry_main_conf_t *rmcf = ngx_http_get_module_main_conf(r, ngx_http_retry_module);
    ngx_list_t *headers = &r->headers_in.headers;
    ngx_str_t id = ngx_null_string;

    if (conf->trace_id) {
        ngx_retry_captures_t captures = ngx_retry_protect_captures(r);
        ngx_int_t rc = ngx_http_complex_value(r, conf->trace_id, &id);

        ngx_retry_restore_captures(r, captures);
        if (rc == NGX_OK && id.len) {
            return id;
        }
    }

    id = ngx_retry_str(retry_trace_id_from_headers(
        ngx_retry_header_value(headers, ngx_retry_literal("traceparent")),
        ngx_retry_header_value(headers, ngx_retry_literal("x-request-id"))));
    if (id.len) {
        return id;
    }

    ngx_http_variable_value_t *v = ngx_http_get_indexed_variable(r, rmcf->own_id_index);
    return v && !v->not_found ? (ngx_str_t){v->len, v->data} : ngx_retry_literal("-");
}

retry_text_t ngx_retry_trace_id(ngx_http_request_t *r, ngx_retry_ctx_t *ctx) {
    if (ctx == NULL) {
        return ngx_retry_text(
            find_trace_id(r, ngx_http_get_module_loc_conf(r, ngx_http_retry_module)));
    }
    if (ctx->trace_id.len == 0) {
        ctx->trace_id = find_trace_id(r, ctx->conf);
    }
    return ngx_retry_text(ctx->trace_id);
}
