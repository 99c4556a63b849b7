/* The $retry_ variables. */

#ifndef NGX_RETRY_REPORT_VARIABLES_H
#define NGX_RETRY_REPORT_VARIABLES_H

#include "../base.h"

ngx_int_t ngx_retry_add_variables(ngx_conf_t *cf);
/* NGX_ERROR if no directive names the variable. Giving it an index would make nginx cache it. */
ngx_int_t ngx_retry_find_index(ngx_cycle_t *cycle, ngx_str_t name);
/* In each worker, once all variables have their handlers. */
ngx_int_t ngx_retry_track_dependents(ngx_cycle_t *cycle);
/* Whether the variable with this index may differ between attempts. */
bool ngx_retry_is_per_attempt(ngx_http_request_t *r, ngx_uint_t index);

#endif
