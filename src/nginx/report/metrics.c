#include "../config/conf.h"
#include "handlers.h"
#include "pieces.h"

ngx_int_t ngx_retry_metrics_handler(ngx_http_request_t *r) {
    ngx_retry_main_conf_t *rmcf = ngx_http_get_module_main_conf(r, ngx_http_retry_module);

    if (!(r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD))) {
        return NGX_HTTP_NOT_ALLOWED;
    }

    ngx_int_t rc = ngx_http_discard_request_body(r);
    if (rc != NGX_OK) {
        return rc;
    }
    return ngx_retry_send_report(r, retry_report_metrics(rmcf->gateway, ngx_retry_now()),
                                 ngx_retry_literal("text/plain; version=0.0.4; charset=utf-8"));
}
