/* Uses the C API from the first line of main. Its status is the number of its first failure. */
#include <stdlib.h>
#include <tailfin/tailfin.h>

int main(void) {
  static const tailfin_field fields[] = {
      {"id", TAILFIN_INT32}, {"load", TAILFIN_DOUBLE}, {"path", TAILFIN_STRING}};
  static const tailfin_field repeated[] = {{"id", TAILFIN_INT32}, {"id", TAILFIN_INT32}};
  static const char too_long[65537] = "x";
  tailfin_type* request = tailfin_define("c.Request", TAILFIN_DURATION, fields, 3);
  tailfin_value values[3];
  values[0] = tailfin_int(-7);
  values[1] = tailfin_real(0.5);
  values[2] = tailfin_string("/index");
  if (!tailfin_emit_since(request, tailfin_now(), values)) return 1;
  if (tailfin_define("c.Request", TAILFIN_DURATION, fields, 3) != request) return 2;
  if (tailfin_define("c.Repeated", 0, repeated, 2) || tailfin_define("", 0, NULL, 0)) return 3;
  if (tailfin_emit(NULL, values)) return 4;
  values[2] = tailfin_text(too_long, sizeof too_long);
  return tailfin_emit(request, values) ? 5 : 0;
}
