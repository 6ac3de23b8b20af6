/* LTTng includes a provider's header several times, each with other macros. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tests/bench/events/lttng_provider.h"

#if !defined(TAILFIN_LTTNG_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define TAILFIN_LTTNG_PROVIDER_H
#include <lttng/tracepoint.h>

/* NOLINTBEGIN: the peer's macros. */
LTTNG_UST_TRACEPOINT_EVENT(bench, request,
                           LTTNG_UST_TP_ARGS(int64_t, value, int32_t, count, const char*, name),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int64_t, value, value)
                                                   lttng_ust_field_integer(int32_t, count, count)
                                                       lttng_ust_field_string(name, name)))
/* NOLINTEND */
#endif

#include <lttng/tracepoint-event.h>
