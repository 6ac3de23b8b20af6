#include "agent/core/agent.hpp"

#include "agent/core/link.hpp"
#include "agent/core/writer.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {

void AddComponent(Component& component) {
  Component** end = &Link::components;
  while (*end != nullptr) end = &(*end)->next;
  *end = &component;
  component.OnLoad();
}

void WakeLink() {
  const ErrnoKept errno_kept;
  if (const Link* const link = Link::current) link->Wake();
}

void TickSoon() { Link::current.load()->TickSoon(); }

bool SendToDaemon(const wire::from_agent::Message& message, int descriptor) {
  return Link::current.load()->Send(message, descriptor);
}

void Notify(const std::string& message) {
  IsOwnThread() ? Link::current.load()->Notify(message) : RecordNotice(message);
}

void RecordNotice(std::string_view message) {
  EventType* const type =
      RegisterType({"tailfin.Notice", "Notice"}, {{"message", wire::FieldKind::kString}});
  // A signal handler's Writer never waits for room, and neither may the link thread.
  Writer writer(Context::kSignalHandler);
  if (writer && type != nullptr) writer.Emit(*type, {Text(message)});
}

void Fail(const std::string& message) { Link::current.load()->Fail(message); }

}  // namespace tailfin::agent
