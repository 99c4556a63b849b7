/*
 * An nginx module whose handler says whether r->aio is set, which other modules take for a read in
 * progress. It comes in the two forms that ngx_cache_purge has: "aio_probe" is the location's
 * handler, and "aio_probe_method" wraps the location's handler and answers only the method PROBE.
 */

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

typedef struct {
    ngx_flag_t wraps;
    ngx_http_handler_pt wrapped;
} probe_conf_t;

extern ngx_module_t aio_probe_module;

static ngx_int_t answer(ngx_http_request_t *r) {
    ngx_http_complex_value_t idle = {.value = ngx_string("idle")};
    ngx_http_complex_value_t reading = {.value = ngx_string("reading")};

    return ngx_http_send_response(r, NGX_HTTP_OK, NULL, r->aio ? &reading : &idle);
}

static ngx_int_t answer_or_call_on(ngx_http_request_t *r) {
    probe_conf_t *conf = ngx_http_get_module_loc_conf(r, aio_probe_module);

    return ngx_strncmp(r->method_name.data, "PROBE ", 6) == 0 ? answer(r) : conf->wrapped(r);
}

static char *set_handler(ngx_conf_t *cf, ngx_command_t *command, void *conf) {
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    clcf->handler = answer;
    return NGX_CONF_OK;
}

static char *set_wraps(ngx_conf_t *cf, ngx_command_t *command, void *conf) {
    ((probe_conf_t *)conf)->wraps = 1;
    return NGX_CONF_OK;
}

static void *create_conf(ngx_conf_t *cf) {
    return ngx_pcalloc(cf->pool, sizeof(probe_conf_t));
}

static char *merge_conf(ngx_conf_t *cf, void *parent, void *child) {
    ngx_http_core_loc_conf_t *clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    probe_conf_t *conf = child;

    if (conf->wraps) {
        conf->wrapped = clcf->handler;
        clcf->handler = answer_or_call_on;
    }
    return NGX_CONF_OK;
}

#define CONTEXTS (NGX_HTTP_LOC_CONF | NGX_HTTP_LIF_CONF | NGX_HTTP_LMT_CONF | NGX_CONF_NOARGS)

static ngx_command_t commands[] = {
    {ngx_string("aio_probe"), CONTEXTS, set_handler, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
    {ngx_string("aio_probe_method"), CONTEXTS, set_wraps, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
    ngx_null_command,
};

static ngx_http_module_t context = {.create_loc_conf = create_conf, .merge_loc_conf = merge_conf};

ngx_module_t aio_probe_module = {
    NGX_MODULE_V1,
    .ctx = &context,
    .commands = commands,
    .type = NGX_HTTP_MODULE,
};

ngx_module_t *ngx_modules[] = {&aio_probe_module, NULL};
char *ngx_module_names[] = {"aio_probe_module", NULL};
