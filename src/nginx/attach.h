/* The one way into a request: in place of the content handler of a *_pass. */

#ifndef NGX_RETRY_ATTACH_H
#define NGX_RETRY_ATTACH_H

#include "config/conf.h"

/* Returns the handler that stands in for the protocol's own. */
ngx_http_handler_pt ngx_retry_wrap_handler(ngx_retry_pass_t pass, ngx_http_handler_pt own);
/* NULL until a directive has named it. */
ngx_http_handler_pt ngx_retry_own_handler(ngx_retry_pass_t pass);

#endif
