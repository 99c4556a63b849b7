/* The content handlers of retry_metrics and retry_control. */

#ifndef NGX_RETRY_REPORT_HANDLERS_H
#define NGX_RETRY_REPORT_HANDLERS_H

#include "../base.h"

ngx_int_t ngx_retry_metrics_handler(ngx_http_request_t *r);
ngx_int_t ngx_retry_control_handler(ngx_http_request_t *r);

#endif
