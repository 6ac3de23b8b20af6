#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include <cstdlib>

#include "tests/bench/events/batches.hpp"
#include "tests/bench/events/lttng_provider.h"

int main(int /*argc*/, char** argv) {
  using namespace tailfin::bench;
  TimeBatches(atoll(argv[1]), [](int64_t index) {
    lttng_ust_tracepoint(bench, request, Payload(index), index & 1023, kNames[index & 3].data());
  });
}
