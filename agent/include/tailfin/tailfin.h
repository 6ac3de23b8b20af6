/* Tailfin's C API. Link with -ltailfin.
 *
 *   static const tailfin_field fields[] = {{"id", TAILFIN_INT64}, {"path", TAILFIN_STRING}};
 *   tailfin_type* request = tailfin_define("app.Request", 0, fields, 2);
 *   tailfin_value values[] = {tailfin_int(7), tailfin_string("/index")};
 *   bool committed = tailfin_emit(request, values);
 *
 * Every function is thread-safe and leaves errno alone. All but tailfin_define and tailfin_attach
 * may be called in a signal handler. */
#ifndef TAILFIN_TAILFIN_H
#define TAILFIN_TAILFIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define TAILFIN_API __attribute__((visibility("default")))

/* Called through the address that the loader has bound, which saves a jump. */
#if defined(__GNUC__) && !defined(__clang__)
#define TAILFIN_HOT_API TAILFIN_API __attribute__((noplt))
#else
#define TAILFIN_HOT_API TAILFIN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tailfin_kind {
  TAILFIN_BOOL,
  TAILFIN_INT32,
  TAILFIN_INT64,
  TAILFIN_UINT32,
  TAILFIN_UINT64,
  TAILFIN_FLOAT,
  TAILFIN_DOUBLE,
  TAILFIN_STRING
} tailfin_kind;

enum {
  TAILFIN_DURATION = 1, /* Events have a start and an end: see tailfin_emit_since. */
  TAILFIN_STACK = 2     /* Events carry the stack of their caller. */
};

typedef struct tailfin_field {
  const char* name;
  tailfin_kind kind;
} tailfin_field;

/* Sixteen bytes. Booleans and integers of every width use `integer`, floats of both `real`. */
typedef union tailfin_value {
  int64_t integer;
  double real;
  struct {
    const char* data; /* NULL is the null string. Text beyond 64 KiB drops the event. */
    size_t size;
  } string;
} tailfin_value;

typedef struct tailfin_type tailfin_type;

/* The type with this name and these fields, which are copied. It lives as long as the process.
 * NULL if a name is empty, longer than 1,024 bytes or given to two fields, or beyond 64 fields or
 * 16,384 types. Emitting a NULL type gives false. */
TAILFIN_API tailfin_type* tailfin_define(const char* name, unsigned flags,
                                         const tailfin_field* fields, size_t field_count);

/* Takes a value for each field. True means committed: the event now survives even SIGKILL. False
 * means that recording or this type is off, or that the event was dropped and counted. */
TAILFIN_HOT_API bool tailfin_emit(tailfin_type* type, const tailfin_value* values);

/* A start for tailfin_emit_since, in no particular unit; 0 while recording is off. */
TAILFIN_HOT_API uint64_t tailfin_now(void);

/* As tailfin_emit, for an event that began at `start` and ends now. A start of 0 gives false. */
TAILFIN_HOT_API bool tailfin_emit_since(tailfin_type* type, uint64_t start,
                                        const tailfin_value* values);

/* Names the request that the calling thread works on, by the 128-bit trace id and 64-bit span id of
 * W3C Trace Context. Its samples and events carry them from now on. Three zeros mean none. */
TAILFIN_API void tailfin_set_context(uint64_t trace_high, uint64_t trace_low, uint64_t span);

/* Starts the agent if need be, and applies settings written as in TAILFIN_SETTINGS. Gives 0, or
 * -1 if they are wrong or no daemon can be reached. */
TAILFIN_API int tailfin_attach(const char* options);

/* For tailfin_is_recording. */
TAILFIN_API extern int tailfin_recording_hint;

/* One load: test it before gathering values that are costly. */
static inline bool tailfin_is_recording(void) {
  return __atomic_load_n(&tailfin_recording_hint, __ATOMIC_RELAXED) != 0;
}

static inline tailfin_value tailfin_int(int64_t integer) {
  tailfin_value value;
  value.integer = integer;
  return value;
}

static inline tailfin_value tailfin_real(double real) {
  tailfin_value value;
  value.real = real;
  return value;
}

static inline tailfin_value tailfin_text(const char* data, size_t size) {
  tailfin_value value;
  value.string.data = data;
  value.string.size = size;
  return value;
}

static inline tailfin_value tailfin_string(const char* text) {
  return tailfin_text(text, text ? strlen(text) : 0);
}

#ifdef __cplusplus
}
#endif

#endif /* TAILFIN_TAILFIN_H */
