#include "agent/core/agent.hpp"

#include "agent/core/link.hpp"
#include "agent/core/os_threads.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/writer.hpp"

namespace tailfin::agent {

void AddComponent(Component& component) {
  Component** end = &Link::components;
  while (*end != nullptr) end = &(*end)->next;
  *end = &component;
}

void WakeLink() {
  const ErrnoKept errno_kept;
  if (const Link* const link = Link::current) link->Wake();
}

void TickSoon() { Link::current.load()->TickSoon(); }

bool SendToDaemon(std::string_view message, int descriptor) {
  return Link::current.load()->Send(message, descriptor);
}

void Notify(const std::string& message) {
  IsOwnThread() ? Link::current.load()->Notify(message) : RecordNotice(message);
}

void RecordNotice(std::string_view message) {
  EventType* const type =
      RegisterType({"tailfin.Notice", "Notice"}, {{"message", wire::FieldKind::kString}});
  // As in a handler, so that the link thread never waits for room.
  Writer writer(Context::kSignalHandler);
  if (writer && type != nullptr) writer.Emit(*type, {Text(message)});
}

void Fail(const std::string& message) { Link::current.load()->Fail(message); }

}  // namespace tailfin::agent
