/* Shared memory, and handing it from one configuration to the next. */

#include "config.h"

static const retry_gateway_t *running_gateway(ngx_cycle_t *cycle) {
    for (ngx_list_part_t *part = &cycle->shared_memory.part; part; part = part->next) {
        ngx_shm_zone_t *zone = part->elts;

        for (ngx_uint_t i = 0; i < part->nelts; i++) {
            if (zone[i].tag == &ngx_http_retry_module) {
                return zone[i].data;
            }
        }
    }
    return NULL;
}

static void destroy_gateway(void *gateway) {
    retry_gateway_destroy(gateway);
}

retry_gateway_t *ngx_retry_create_gateway(ngx_conf_t *cf) {
    size_t running[NGX_MAX_PROCESSES];
    size_t count = 0;

    for (ngx_int_t i = 0; i < ngx_last_process; i++) {
        /* A detached process is a new binary, with memory of its own. */
        if (ngx_processes[i].pid != NGX_INVALID_PID && !ngx_processes[i].detached) {
            running[count++] = (size_t)i;
        }
    }

    ngx_pool_cleanup_t *cln = ngx_pool_cleanup_add(cf->pool, 0);
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = destroy_gateway;
    cln->data = retry_gateway_create(running_gateway(cf->cycle->old_cycle), running, count);
    return cln->data;
}

static ngx_int_t init_zone(ngx_shm_zone_t *zone, void *previous) {
    ngx_slab_pool_t *slab = (ngx_slab_pool_t *)zone->shm.addr;

    if (previous == NULL) {
        /* A new mapping is zero. Clearing it would touch pages that may never be needed. */
        slab->data = ngx_slab_alloc(slab, slab->pfree * ngx_pagesize);
    }
    return slab->data && retry_gateway_add_zone(zone->data, slab->data) ? NGX_OK : NGX_ERROR;
}

ngx_int_t ngx_retry_add_zones(ngx_conf_t *cf, retry_gateway_t *gateway) {
    for (size_t i = 0; i < retry_gateway_zones(gateway); i++) {
        ngx_str_t name;

        name.data = ngx_pnalloc(cf->pool, sizeof("ngx_http_retry_") + NGX_SIZE_T_LEN);
        if (name.data == NULL) {
            return NGX_ERROR;
        }
        name.len = ngx_sprintf(name.data, "ngx_http_retry_%uz", i) - name.data;

        size_t size = retry_zone_size(i) + retry_zone_size(i) / 64 + 8 * ngx_pagesize;

        /* That leaves room for the slab allocator's own tables. */
        ngx_shm_zone_t *zone = ngx_shared_memory_add(cf, &name, size, &ngx_http_retry_module);
        if (zone == NULL) {
            return NGX_ERROR;
        }
        zone->init = init_zone;
        zone->data = gateway;
    }
    return NGX_OK;
}
