// Starting the agent, and the seam for its parts. level.hpp has the other changes of its level.
//
// The full agent has one thread of its own, the link thread. It blocks every signal and has a
// private table of descriptors, so the host can neither see nor close those that it opens. The
// agent has no static object that needs a constructor or destructor: it runs before the first and
// after the last.
#pragma once

#include <string>
#include <string_view>

#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

enum class StartMode {
  // Returns with the probes in place, or with recording off until a daemon appears.
  kLaunch,
  // Returns as soon as the daemon has the stream. It is an error if there is none.
  kAttach,
};

// Starts the full agent for good, with TAILFIN_SETTINGS and then `options`; if it runs already,
// applies `options` and ends a detachment. Gives what went wrong, or nothing. A hazard may keep the
// agent at a lower level.
std::string Start(std::string_view options, StartMode mode);
// kOutside while the agent does nothing.
wire::Level CurrentLevel();

// A part of the full agent that follows the settings. Its calls come on the link thread.
class Component {
 public:
  // Recording has begun, or the settings have changed. Whoever asked is answered after it returns.
  virtual void Configure(const settings::Settings& settings) = 0;
  // Recording has ended; Configure may follow.
  virtual void Stop() = 0;
  // While recording: every 100 ms or so unless the process is idle, and after WakeLink.
  virtual void Tick() {}
  // A message from the daemon that the link does not know. The descriptor, or -1, is only lent.
  virtual void Receive(std::string_view /*word*/, std::string_view /*argument*/, int /*fd*/) {}
  // On the only thread of a forked child, before it gets a stream and a link thread of its own. The
  // parent's locks may be held, and its timers and the link thread's descriptors are gone.
  virtual void ForgetParent() {}

  Component* next = nullptr;

 protected:
  ~Component() = default;
};

// Call it from a function marked [[gnu::constructor(200)]], which runs before the agent starts.
// Components are configured in the order in which they were added.
void AddComponent(Component& component);

// Makes the link thread tick soon. Safe in a signal handler.
void WakeLink();
// On the link thread. Brings the next tick forward to 10 ms from now.
void TickSoon();
// On the link thread. False if no daemon is connected or it is not reading.
bool SendToDaemon(std::string_view message, int descriptor = -1);
// Puts a `tailfin.Notice` in the recording, for something that does not work as asked. On the link
// thread it is also shown to whoever changed the settings.
void Notify(const std::string& message);
// From any thread. Only puts the notice in the recording.
void RecordNotice(std::string_view message);
// In Configure. Refuses the `set` or `attach` that asked for these settings: Configure is called
// again with the earlier ones. At launch there is nobody to refuse, and it is a notice.
void Fail(const std::string& message);

}  // namespace tailfin::agent
