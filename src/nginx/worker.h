/* What one worker does for all its requests. */

#ifndef NGX_RETRY_WORKER_H
#define NGX_RETRY_WORKER_H

#include "base.h"

/* The caller gives the callbacks that are about requests, and this adds the others. */
ngx_int_t ngx_retry_start_worker(ngx_cycle_t *cycle, retry_gateway_t *gateway,
                                 retry_worker_t callbacks);
/* A request has been held, or a pause has begun. */
void ngx_retry_start_polling(void);
/* The temporary files of requests that have waited. */
void ngx_retry_count_kept_files(int change);
/* For a timer that belongs to no request. */
void ngx_retry_set_worker_timer(ngx_event_t *timer, ngx_event_handler_pt handler, ngx_msec_t delay);

#endif
