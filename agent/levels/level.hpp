// Moves the process between the levels of format/wire/levels.hpp.
//
// It goes up as the program starts, or when somebody asks, and down before a hazard. Any thread of
// the host may change it, and a lock lets one do so at a time.
#pragma once

#include <string>
#include <string_view>

#include "agent/core/hazards.hpp"
#include "agent/core/start_mode.hpp"

namespace tailfin::agent {

// Gives kOutside while the agent does nothing.
wire::Level CurrentLevel();

// Call it last in the library's constructor. It starts the agent if the library is preloaded or
// linked. One that is loaded later waits for its loader's call, which brings the settings.
void StartWithProgram();
// Starts the full agent for good, with TAILFIN_SETTINGS and then `options`. If the agent runs
// already, it applies `options` and ends a detachment. A hazard may keep the agent at a lower
// level. Gives what went wrong, or nothing.
std::string Start(std::string_view options, StartMode mode);
// The API's first call starts the agent with this, since a foreign-function interface loads the
// library late.
void StartForOwnEvents();
// `options` may begin with wire::kLightestLevel or wire::kFullLevel. Gives what went wrong.
std::string Attach(std::string_view options);
// Takes the agent out as far as that is possible, unless the process has events of its own.
void Leave();

// Lowers the level to what a hazard allows. On return, nothing that needs a higher level is still
// running.
void StepBack(const Allowance& allowance);
// Ends the link thread, and goes on sampling into the same stream.
void GoOnWithoutLink();
// Whether the process has a sandbox in which the agent must make no system call.
bool IsSandboxed();

// While this object lives, the process has no link thread and is not recorded. A new stream begins
// afterwards.
class LinkThreadPaused {
 public:
  LinkThreadPaused();
  LinkThreadPaused(const LinkThreadPaused&) = delete;
  LinkThreadPaused& operator=(const LinkThreadPaused&) = delete;
  ~LinkThreadPaused();

 private:
  bool comes_back_ = false;
};

}  // namespace tailfin::agent
