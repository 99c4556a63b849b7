#include "headers.h"

/* In the response, a header's hash only has to be non-zero. This one marks the module's own. */
#define OWN_HEADER 0x7265747279

ngx_table_elt_t *ngx_retry_find_header(ngx_list_t *headers, ngx_str_t lowercase) {
    for (ngx_list_part_t *part = &headers->part; part; part = part->next) {
        ngx_table_elt_t *h = part->elts;

        for (ngx_uint_t i = 0; i < part->nelts; i++) {
            if (h[i].key.len == lowercase.len && h[i].hash && h[i].lowcase_key &&
                ngx_memcmp(h[i].lowcase_key, lowercase.data, lowercase.len) == 0) {
                return &h[i];
            }
        }
    }
    return NULL;
}

retry_text_t ngx_retry_header_value(ngx_list_t *headers, ngx_str_t lowercase) {
    ngx_table_elt_t *h = ngx_retry_find_header(headers, lowercase);
    return h ? ngx_retry_text(h->value) : (retry_text_t){NULL, 0};
}

/* All of them, or with a name only that one. */
static void drop_own_headers(ngx_list_t *headers, ngx_str_t *name) {
    for (ngx_list_part_t *part = &headers->part; part; part = part->next) {
        ngx_table_elt_t *h = part->elts;

        for (ngx_uint_t i = 0; i < part->nelts; i++) {
            if (h[i].hash == OWN_HEADER && (name == NULL || ngx_retry_is_word(h[i].key, *name))) {
                h[i].hash = 0;
            }
        }
    }
}

ngx_int_t ngx_retry_add_header(ngx_http_request_t *r, ngx_str_t name, retry_text_t value) {
    ngx_str_t copy = ngx_retry_str(value);

    copy.data = ngx_pstrdup(r->pool, &copy);
    ngx_table_elt_t *h = copy.data ? ngx_list_push(&r->headers_out.headers) : NULL;
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = (ngx_table_elt_t){.hash = OWN_HEADER, .key = name, .value = copy};
    return NGX_OK;
}

ngx_int_t ngx_retry_set_header(ngx_http_request_t *r, ngx_str_t name, retry_text_t value) {
    drop_own_headers(&r->headers_out.headers, &name);
    return ngx_retry_add_header(r, name, value);
}

RETRY_RARE void ngx_retry_take_back_headers(ngx_http_request_t *r) {
    drop_own_headers(&r->headers_out.headers, NULL);
}
