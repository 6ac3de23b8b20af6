/* Repeats its input. */
#include <unistd.h>

#ifdef WITH_GO_SECTION
__attribute__((used, section(".go.buildinfo"))) const char kBuildInfo[] = "Go buildinf:";
#endif

int main(void) {
  char byte = 0;
  while (read(0, &byte, 1) == 1 && write(1, &byte, 1) == 1) {
  }
  return 0;
}
