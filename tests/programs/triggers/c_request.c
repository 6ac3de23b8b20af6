#include <tailfin/tailfin.h>

/* One event inside a request, and one after it. */
void serve_in_c(uint64_t span) {
  tailfin_type* served = tailfin_define("c.Served", 0, NULL, 0);
  tailfin_set_context(0, 0xc, span);
  tailfin_emit(served, NULL);
  tailfin_set_context(0, 0, 0);
  tailfin_emit(served, NULL);
}
