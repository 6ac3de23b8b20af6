// What a component of the agent implements, and what it may ask of the link thread. agent/parts.cpp
// lists the components.
//
// The full agent has one thread of its own, the link thread. It blocks every signal and has a
// private table of descriptors, so the host can neither see nor close those that it opens. The
// agent has no static object that needs a constructor or destructor, since it runs before the
// host's first constructor and after its last destructor.
#pragma once

#include <string>
#include <string_view>

#include "common/settings/settings.hpp"
#include "format/wire/messages.hpp"

namespace tailfin::agent {

// A part of the full agent that follows the settings. Unless a comment says otherwise, its
// functions are called on the link thread.
class Component {
 public:
  // Called once as the library loads, before the agent starts and even if it never does.
  virtual void OnLoad() {}
  // Recording has begun, or the settings have changed. Whoever asked is answered after it returns.
  virtual void Configure(const settings::Settings& settings) = 0;
  // Recording has ended; Configure may follow.
  virtual void Stop() = 0;
  // Called while recording, about every 100 ms unless the process is idle, and after WakeLink.
  virtual void Tick() {}
  // The daemon has sent a message that the link does not handle itself.
  virtual void Receive(const wire::from_daemon::Message& /*message*/) {}
  // Called on the only thread of a forked child, before it gets a stream and a link thread of its
  // own. The parent's locks may be held, and its timers and the link thread's descriptors are gone.
  virtual void ForgetParent() {}

  Component* next = nullptr;

 protected:
  ~Component() = default;
};

// For agent/parts.cpp. Components are called in the order in which they were added.
void AddComponent(Component& component);

// Makes the link thread tick soon. Safe in a signal handler.
void WakeLink();
// Brings the next tick forward to 10 ms from now. Only the link thread may call it.
void TickSoon();
// Gives false if no daemon is connected or it is not reading. Only the link thread may call it.
bool SendToDaemon(const wire::from_agent::Message& message, int descriptor = -1);
// Puts a `tailfin.Notice` in the recording, for something that does not work as asked. On the link
// thread it is also shown to whoever changed the settings.
void Notify(const std::string& message);
// Only puts the notice in the recording. Any thread may call it.
void RecordNotice(std::string_view message);
// Call it in Configure to refuse the `set` or `attach` that asked for these settings: Configure is
// called again with the earlier ones. At launch there is nobody to refuse, and it is a notice.
void Fail(const std::string& message);

}  // namespace tailfin::agent
