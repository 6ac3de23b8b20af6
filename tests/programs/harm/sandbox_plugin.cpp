#include <linux/seccomp.h>
#include <sys/prctl.h>

extern "C" int EnterStrictMode() {
  const volatile int result = prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
  return result;
}
