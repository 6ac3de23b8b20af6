/* Writes one event for each byte of its input, so that a test can step through that write. It
 * answers a newline with a newline, and writes a thousand events for a `k`.
 *
 * Its argument is the way to write: small, large, context or call. SIGUSR1 leaves whatever it is
 * doing by siglongjmp, and SIGUSR2 by setcontext; it then answers with a newline. */
#include <setjmp.h>
#include <signal.h>
#include <tailfin/tailfin.h>
#include <ucontext.h>
#include <unistd.h>

static tailfin_type* type;
static int64_t count;
static sigjmp_buf jump_target;
static ucontext_t context_target;
static volatile sig_atomic_t has_left;

static void Leave(int signal) {
  has_left = 1;
  if (signal == SIGUSR1) siglongjmp(jump_target, 1);
  setcontext(&context_target); /* NOLINT(bugprone-signal-handler): some hosts do so. */
}

__attribute__((noipa)) void traced_work(volatile int64_t* number) {
  for (int step = 0; step < 2; ++step) ++*number;
}

static void WriteOne(void) {
  if (type == NULL) return traced_work(&count);
  const tailfin_value values[] = {tailfin_int(count++), tailfin_string("some text"), tailfin_int(0),
                                  tailfin_int(0), tailfin_int(0)};
  tailfin_emit(type, values);
}

/* Its array lies over the frames of a write that has been left, and overwrites nothing there. */
__attribute__((noipa)) static void WriteOneFromFurtherDown(void) {
  volatile char unwritten[1500];
  unwritten[0] = 0;
  WriteOne();
  unwritten[1] = unwritten[0];
}

static void Answer(void) {
  if (write(STDOUT_FILENO, "\n", 1) != 1) _exit(1);
}

int main(int argc, char** argv) {
  static const tailfin_field fields[] = {{"number", TAILFIN_INT64},
                                         {"text", TAILFIN_STRING},
                                         {"c", TAILFIN_INT64},
                                         {"d", TAILFIN_INT64},
                                         {"e", TAILFIN_INT64}};
  if (argc != 2) return 2;
  type = tailfin_define("test.Stepped", 0, fields, strcmp(argv[1], "small") == 0 ? 2 : 5);
  if (strcmp(argv[1], "call") == 0) type = NULL;
  /* No fast path takes an event that has a request context. */
  if (strcmp(argv[1], "context") == 0) tailfin_set_context(1, 2, 3);
  signal(SIGUSR1, Leave);
  signal(SIGUSR2, Leave);
  if (sigsetjmp(jump_target, 1) == 0) getcontext(&context_target);
  if (has_left) {
    Answer();
    if (read(STDIN_FILENO, &(char){0}, 1) != 1) return 0;
    WriteOneFromFurtherDown();
    Answer();
  }
  for (char command = 0; read(STDIN_FILENO, &command, 1) == 1;) {
    for (int left = command == 'k' ? 1000 : 1; left > 0; --left) WriteOne();
    if (command == '\n') Answer();
  }
  return 0;
}
