/* Sends a long report, of which one piece is made in each turn of the event loop. */

#ifndef NGX_RETRY_REPORT_PIECES_H
#define NGX_RETRY_REPORT_PIECES_H

#include "../base.h"

/* Takes over the report, which is NULL if memory has run out. Returns as a content handler does. */
ngx_int_t ngx_retry_send_report(ngx_http_request_t *r, retry_report_t *report, ngx_str_t type);

#endif
