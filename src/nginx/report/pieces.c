#include "pieces.h"

typedef struct {
    ngx_event_t event; /* first: its handler finds the rest by it */
    ngx_http_request_t *request;
    retry_report_t *report;
    ngx_chain_t *body;
    ngx_chain_t **tail;
    off_t size;
} sending_t;

static void cleanup(void *data) {
    sending_t *s = data;

    if (s->event.posted) {
        ngx_delete_posted_event(&s->event);
    }
    retry_report_destroy(s->report);
}

static ngx_buf_t *append(sending_t *s, retry_text_t piece) {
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

static ngx_int_t send_body(sending_t *s) {
    ngx_http_request_t *r = s->request;

    r->headers_out.content_length_n = s->size;
    r->headers_out.status = NGX_HTTP_OK;

    ngx_int_t rc = ngx_http_send_header(r);
    if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
        return rc;
    }
    return ngx_http_output_filter(r, s->body);
}

/* Returns what to finalize the request with. */
static ngx_int_t add_piece(sending_t *s) {
    ngx_http_request_t *r = s->request;
    bool last = false;

    retry_text_t piece = retry_report_next(s->report, &last);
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
    sending_t *s = (sending_t *)ev;
    ngx_connection_t *c = s->request->connection;

    ngx_http_set_log_request(c->log, s->request);
    ngx_http_finalize_request(s->request, add_piece(s));
    ngx_http_run_posted_requests(c);
}

ngx_int_t ngx_retry_send_report(ngx_http_request_t *r, retry_report_t *report, ngx_str_t type) {
    ngx_http_cleanup_t *cln = report ? ngx_http_cleanup_add(r, sizeof(sending_t)) : NULL;
    if (cln == NULL) {
        retry_report_destroy(report);
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    sending_t *s = cln->data;
    *s = (sending_t){.event = {.handler = event_handler, .log = r->connection->log},
                     .request = r,
                     .report = report,
                     .tail = &s->body};
    cln->handler = cleanup;

    u_char *parameters = ngx_strlchr(type.data, type.data + type.len, ';');
    r->headers_out.content_type = type;
    r->headers_out.content_type_len = parameters ? (size_t)(parameters - type.data) : type.len;
    r->headers_out.content_type_lowcase = NULL;
    return add_piece(s);
}
