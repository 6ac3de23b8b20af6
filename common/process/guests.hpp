// A guest is a user other than root and the daemon's own; only the host-wide daemon has any. These
// limits keep one from taking what the others need. docs/security.md states them.
#pragma once

#include <unistd.h>

#include <cstddef>

namespace tailfin {

inline bool IsGuest(uid_t user) {
  static const uid_t own = geteuid();
  return user != 0 && user != own;
}

// Whether `caller` may see and change what belongs to `owner`.
inline bool MayUse(uid_t caller, uid_t owner) { return caller == owner || !IsGuest(caller); }

inline constexpr size_t kMaxLiveStreamsOfGuest = 512;
inline constexpr size_t kMaxEndedStreamsOfGuest = 10'000;
inline constexpr size_t kMaxBufferBytesOfGuest = size_t{8} << 30;
inline constexpr size_t kMaxClientsOfGuest = 64;
inline constexpr size_t kMaxSilentAgentsOfGuest = 256;

}  // namespace tailfin
