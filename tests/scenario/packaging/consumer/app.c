#include <tailfin/tailfin.h>

int main(void) {
  static const tailfin_field fields[] = {{"text", TAILFIN_STRING}};
  tailfin_type* greeting = tailfin_define("app.Greeting", 0, fields, 1);
  const tailfin_value values[] = {tailfin_string("from a consumer")};
  return tailfin_emit(greeting, values) ? 0 : 1;
}
