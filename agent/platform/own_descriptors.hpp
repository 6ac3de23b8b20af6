#pragma once

namespace tailfin::agent {

// Gives the calling thread an empty table of descriptors of its own. Before Linux 5.9 that takes a
// call of unshare, which a sandbox may punish. Gives false and sets errno on failure.
bool LeaveHostsDescriptors(bool (*may_unshare)());

}  // namespace tailfin::agent
