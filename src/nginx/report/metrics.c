/* A large scrape is made in pieces, one for each turn of the event loop. */

#include "metrics.h"

#include "../config/conf.h"

typedef struct {
    ngx_event_t event; /* first: its handler finds the rest by it */
    ngx_http_request_t *request;
    retry_scrape_t *scrape;
    ngx_chain_t *body;
    ngx_chain_t **tail;
    off_t size;
} scrape_t;

static void cleanup(void *data) {
    scrape_t *s = data;

    if (s->event.posted) {
        ngx_delete_posted_event(&s->event);
    }
    retry_scrape_destroy(s->scrape);
}

static ngx_buf_t *append(scrape_t *s, retry_text_t piece) {
    ngx_chain_t *cl = ngx_alloc_chain_link(s->request->pool);
    ngx_buf_t *b = ngx_create_temp_buf(s->request->pool, piece.size);
    if (cl == NULL || b == NULL) {
        return NULL;
    }

    b->last = ngx_cpymem(b->last, piece.data, piece.size);
    b->temporary = piece.size > 0;
    s->size += (off_t)piece.size;

    *cl = (ngx_chain_t){b, NULL};
    *s->tail = cl;
    s->tail = &cl->next;
    return b;
}

static ngx_int_t send_body(scrape_t *s) {
    ngx_http_request_t *r = s->request;

    ngx_str_set(&r->headers_out.content_type, "text/plain; version=0.0.4; charset=utf-8");
    r->headers_out.content_type_len = sizeof("text/plain") - 1;
    r->headers_out.content_type_lowcase = NULL;
    r->headers_out.content_length_n = s->size;
    r->headers_out.status = NGX_HTTP_OK;

    ngx_int_t rc = ngx_http_send_header(r);
    if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
        return rc;
    }
    return ngx_http_output_filter(r, s->body);
}

/* Returns what to finalize the request with. */
static ngx_int_t add_piece(scrape_t *s) {
    ngx_http_request_t *r = s->request;
    bool last = false;

    retry_text_t piece = retry_scrape_next(s->scrape, &last);
    ngx_buf_t *b = piece.data ? append(s, piece) : NULL;
    if (b == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (!last) {
        ngx_post_event(&s->event, &ngx_posted_next_events);
        r->main->count++;
        return NGX_DONE;
    }

    b->last_buf = r == r->main;
    b->last_in_chain = 1;
    return send_body(s);
}

static void event_handler(ngx_event_t *ev) {
    scrape_t *s = (scrape_t *)ev;
    ngx_connection_t *c = s->request->connection;

    ngx_http_set_log_request(c->log, s->request);
    ngx_http_finalize_request(s->request, add_piece(s));
    ngx_http_run_posted_requests(c);
}

ngx_int_t ngx_retry_metrics_handler(ngx_http_request_t *r) {
    ngx_retry_main_conf_t *rmcf = ngx_http_get_module_main_conf(r, ngx_http_retry_module);

    if (!(r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD))) {
        return NGX_HTTP_NOT_ALLOWED;
    }

    ngx_int_t rc = ngx_http_discard_request_body(r);
    if (rc != NGX_OK) {
        return rc;
    }

    ngx_http_cleanup_t *cln = ngx_http_cleanup_add(r, sizeof(scrape_t));
    if (cln == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    scrape_t *s = cln->data;
    *s = (scrape_t){.event = {.handler = event_handler, .log = r->connection->log},
                    .request = r,
                    .scrape = retry_scrape_create(rmcf->gateway, ngx_retry_now()),
                    .tail = &s->body};
    cln->handler = cleanup;

    return s->scrape ? add_piece(s) : NGX_HTTP_INTERNAL_SERVER_ERROR;
}
