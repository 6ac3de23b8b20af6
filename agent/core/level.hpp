// Moves the process between the levels of format/wire/levels.hpp.
//
// It goes up as the program starts, or when somebody asks, and down before a hazard. Changes take
// turns, and any thread of the host may make one.
#pragma once

#include <string>
#include <string_view>

#include "agent/core/hazards.hpp"

namespace tailfin::agent {

// For the API's first call, since a foreign-function interface loads the library late.
void StartForOwnEvents();
// `options` may begin with wire::kLightestLevel or wire::kFullLevel. Gives what went wrong.
std::string Attach(std::string_view options);
// Gives back all that can be given back, unless the process has events of its own.
void Leave();

// Comes down to what a hazard allows. On return nothing of the agent is at work above that.
void StepBack(const Allowance& allowance);
// Ends the link thread, and goes on sampling into the same stream.
void GoOnWithoutLink();
// Whether the process has a sandbox in which the agent must make no system call.
bool IsSandboxed();

// While it lasts the process has no link thread, and no recording. A new stream follows.
class LinkThreadAway {
 public:
  LinkThreadAway();
  LinkThreadAway(const LinkThreadAway&) = delete;
  LinkThreadAway& operator=(const LinkThreadAway&) = delete;
  ~LinkThreadAway();

 private:
  bool comes_back_ = false;
};

}  // namespace tailfin::agent
