/* Linked into the sanitized nginx: tells LeakSanitizer what nginx leaks without any module. */

#include <sanitizer/lsan_interface.h>
#include <stdint.h>

/* Weak, because configure links its probes with this file too. */
extern uintptr_t ngx_test_config __attribute__((weak));

/* nginx -t exits without freeing anything. */
int __lsan_is_turned_off(void) {
    return &ngx_test_config && ngx_test_config;
}

/* Compiled regular expressions, each server's TLS session, and the random balancer's table. */
const char *__lsan_default_suppressions(void) {
    return "leak:ngx_regex_malloc\nleak:libcrypto.so\nleak:ngx_http_upstream_update_random\n";
}
