/* retry_control's orders. Each answer is a status with a JSON body. */

#ifndef RETRY_CONTROL_H
#define RETRY_CONTROL_H

#include "retry/configuration.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct retry_order_s retry_order_t;

/*
 * Pauses or resumes. Each argument is name=value. Returns the status of a refusal, or else 0, with
 * *order set unless memory has run out. A pause needs retry_gateway_poll() to be called.
 */
unsigned retry_order_create(retry_gateway_t *gateway, bool pauses, const retry_text_t *arguments,
                            size_t count, retry_time_parser_pt parse_time, retry_msec_t now,
                            retry_order_t **order, retry_message_t *json);
/* 0 while a pause still waits for requests under way. */
unsigned retry_order_answer(const retry_order_t *order, retry_msec_t now, retry_message_t *json);
void retry_order_destroy(retry_order_t *order);

/* For a request that never becomes an order. */
unsigned retry_control_refuse(unsigned status, const char *why, retry_message_t *json);

#ifdef __cplusplus
}
#endif

#endif
