#include "daemon/store/lock.hpp"

#include <cstdlib>

#include "daemon/runtime/log.hpp"

namespace tailfin::daemon::store {

void FailAssertion(const char* broken_rule) {
  LogWarning("the daemon has a bug, and ends", {{"cause", broken_rule}});
  abort();
}

}  // namespace tailfin::daemon::store
