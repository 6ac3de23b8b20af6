// Users that exist only for these tests, and that only root can become.
#pragma once

#include "tests/support/process.hpp"

namespace tailfin::testing {

inline constexpr uid_t kAlice = 42'421, kBob = 42'422;
inline constexpr gid_t kTeam = 42'423;

inline Words As(uid_t user, const std::string& groups = "--clear-groups") {
  const std::string id = std::to_string(user);
  return {"setpriv", "--reuid=" + id, "--regid=" + id, groups, "--pdeathsig=keep"};
}

inline bool CanChangeUser() { return RunCommand(As(kAlice) + Words{"true"}).status == 0; }

}  // namespace tailfin::testing
