// Selectors and rules may fit any process that they can see. So whatever tries them runs where it
// sees only its own.
#pragma once

namespace tailfin::testing {

// Call it first in main. It returns in a new process, within new namespaces for pids and mounts,
// and the old process ends as that one does. False if this user cannot make such namespaces.
bool EnterPidNamespace();

}  // namespace tailfin::testing
