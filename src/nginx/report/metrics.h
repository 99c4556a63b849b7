/* retry_metrics. */

#ifndef NGX_RETRY_REPORT_METRICS_H
#define NGX_RETRY_REPORT_METRICS_H

#include "../base.h"

ngx_int_t ngx_retry_metrics_handler(ngx_http_request_t *r);

#endif
