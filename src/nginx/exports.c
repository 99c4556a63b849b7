/* What load_module looks for. Only CMake compiles this; nginx's own build generates the same. */

#include "base.h"

ngx_module_t *ngx_modules[] = {&ngx_http_retry_module, NULL};
char *ngx_module_names[] = {"ngx_http_retry_module", NULL};
char *ngx_module_order[] = {NULL};
