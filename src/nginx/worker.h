/* What one worker does for all its requests. */

#ifndef NGX_RETRY_WORKER_H
#define NGX_RETRY_WORKER_H

#include "base.h"

/* wake ends a request's wait. */
ngx_int_t ngx_retry_start_worker(ngx_cycle_t *cycle, retry_gateway_t *gateway,
                                 void (*wake)(retry_exchange_t *exchange));
/* A request has been held. */
void ngx_retry_start_polling(void);
/* The temporary files of requests that have waited. */
void ngx_retry_count_kept_files(int change);
/* For a timer that belongs to no request. */
void ngx_retry_set_worker_timer(ngx_event_t *timer, ngx_event_handler_pt handler, ngx_msec_t delay);

#endif
