#include "agent/core/agent.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>

#include "agent/core/link.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/signal_stack.hpp"
#include "agent/core/writer.hpp"

namespace tailfin::agent {
namespace {

pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
// Stored under start_lock, before the link thread exists; loaded from anywhere.
constinit std::atomic<Link*> the_link{nullptr};
constinit std::atomic<bool> is_started{false};

// If another thread held the loader's lock at the fork, nobody in the child will ever get it, and
// the link thread would keep the child waiting. A thread that may be left behind finds that out.
bool CanListModules() {
  const auto list = [](void* nothing) -> void* {
    dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 1; }, nullptr);
    return nothing;
  };
  const SignalsBlocked blocked;
  pthread_t scout{};
  if (pthread_create(&scout, nullptr, list, nullptr) != 0) return false;
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + 1'000'000'000);
  return pthread_clockjoin_np(scout, nullptr, CLOCK_MONOTONIC, &deadline) == 0;
}

// The child gets a stream of its own, which begins before fork returns.
void ContinueInChild() {
  const ErrnoKept errno_kept;
  start_lock = PTHREAD_MUTEX_INITIALIZER;
  Link* const parent = the_link.exchange(nullptr);
  if (parent == nullptr) return;
  Stream::SetLive(nullptr);
  for (Component* part = Link::components; part != nullptr; part = part->next) part->ForgetParent();
  the_link = parent->MakeSuccessor();
  if (the_link == nullptr) return;
  if (!CanListModules()) the_link.load()->Strand();
  the_link.load()->Ask("", StartMode::kLaunch);
}

std::string StartLocked(std::string_view options, StartMode mode) {
  if (the_link != nullptr) return the_link.load()->Ask(options, mode);
  wire::Settings settings;
  if (wire::IsHomeChosen()) {
    settings.home = wire::DefaultHome();
  } else {
    Link::own_home = new std::string(wire::DefaultHome());
  }
  const char* const inherited = secure_getenv("TAILFIN_SETTINGS");
  const std::string error = wire::ApplyOptions(inherited != nullptr ? inherited : "", settings);
  if (!error.empty())
    Link::startup_notice = new std::string("TAILFIN_SETTINGS is ignored: " + error);
  the_link = new Link(std::move(settings), mode == StartMode::kAttach);
  // After the first allocation, so that an allocator's own fork handlers run before ours.
  if (!is_started.exchange(true)) pthread_atfork(nullptr, nullptr, ContinueInChild);
  return the_link.load()->Ask(options, mode);
}

// A library that is preloaded or linked starts by itself. One that is loaded later waits for its
// loader's call, which brings the settings.
[[gnu::constructor]] void StartWithProgram() {
  const ErrnoKept errno_kept;
  void* const program = dlopen(nullptr, RTLD_LAZY);
  Dl_info found{}, own{};
  const bool is_ours = dladdr(dlsym(program, "tailfin_attach"), &found) != 0 &&
                       dladdr(&start_lock, &own) != 0 && found.dli_fbase == own.dli_fbase;
  dlerror();
  dlclose(program);
  if (is_ours) Start("", StartMode::kLaunch);
}

}  // namespace

std::string Start(std::string_view options, StartMode mode) {
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  pthread_mutex_lock(&start_lock);
  std::string error = StartLocked(options, mode);
  pthread_mutex_unlock(&start_lock);
  pthread_setcancelstate(cancel_state, nullptr);
  if (mode == StartMode::kLaunch) GiveSignalStack();
  return error;
}

LinkThreadAway::LinkThreadAway() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  pthread_mutex_lock(&start_lock);
  comes_back_ = the_link != nullptr && the_link.load()->EndThread();
}

LinkThreadAway::~LinkThreadAway() {
  const ErrnoKept errno_kept;
  if (comes_back_) the_link.load()->Ask("", StartMode::kLaunch);
  pthread_mutex_unlock(&start_lock);
  pthread_setcancelstate(cancel_state_, nullptr);
}

bool IsStarted() { return is_started; }

void AddComponent(Component& component) {
  Component** end = &Link::components;
  while (*end != nullptr) end = &(*end)->next;
  *end = &component;
}

void WakeLink() {
  const ErrnoKept errno_kept;
  if (const Link* const current = the_link) current->Wake();
}

void TickSoon() { the_link.load()->TickSoon(); }

bool SendToDaemon(std::string_view message, int descriptor) {
  return the_link.load()->Send(message, descriptor);
}

void Notify(const std::string& message) { the_link.load()->Notify(message); }

void RecordNotice(std::string_view message) {
  EventType* const type =
      RegisterType({"tailfin.Notice", "Notice"}, {{"message", wire::FieldKind::kString}});
  // As in a handler, so that the link thread never waits for room.
  Writer writer(Context::kSignalHandler);
  if (writer && type != nullptr) writer.Emit(*type, {Text(message)});
}

void Fail(const std::string& message) { the_link.load()->Fail(message); }

}  // namespace tailfin::agent
