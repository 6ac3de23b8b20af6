// Warns when a running process is given a --threads pattern that fits none of its threads.
#pragma once

#include <string_view>

#include "agent/core/agent.hpp"

namespace tailfin::agent {

Component& UnmatchedThreadsWarning();

// Says whether any Java thread fits, by its whole name. It is called on the link thread.
using JavaThreadMatcher = bool (*)(std::string_view pattern);
void SetJavaThreadMatcher(JavaThreadMatcher matcher);

}  // namespace tailfin::agent
