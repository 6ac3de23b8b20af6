#include "agent/levels/light_levels.hpp"

#include <unistd.h>

#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/daemon_socket.hpp"
#include "agent/core/event_type.hpp"
#include "agent/crash/fatal_signal.hpp"
#include "agent/crash/fault_area.hpp"
#include "agent/levels/last_cpu_time.hpp"
#include "agent/levels/thread_life.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/signal_stack.hpp"
#include "agent/sampling/sample_signal.hpp"
#include "agent/sampling/sampler.hpp"
#include "format/wire/messages.hpp"

namespace tailfin::agent {
namespace {

constinit Stream* own_stream = nullptr;

class Socket {
 public:
  explicit Socket(std::string& home) : descriptor_(ConnectToDaemon(home)) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() {
    if (is_connected()) close(descriptor_);
  }

  bool is_connected() const { return descriptor_ >= 0; }
  bool Send(const wire::from_agent::Message& message, int memory) const {
    return SendOn(descriptor_, message, memory);
  }

 private:
  const int descriptor_;
};

std::string StatusOf(const settings::Settings& settings, const StartContext& start) {
  return FormatStatus(settings, std::span(&start.notice, start.notice.empty() ? 0 : 1));
}

void StartRecording(Stream& stream, const settings::Settings& settings, bool is_starting) {
  own_stream = &stream;
  stream.wait_when_full = settings.wait_when_full;
  SelectEvents(settings.events);
  Stream::SetLive(&stream);
  HookFaults(wire::Level::kSampling);
  StartSampling(settings, is_starting);
}

}  // namespace

std::string BeginPassive(settings::Settings& settings, const StartContext& start) {
  const Socket socket(settings.home);
  if (!socket.is_connected() && start.needs_daemon) return DescribeMissingDaemon(settings.home);
  const int area = OpenFaultArea(ExpectedHome(settings.home));
  if (area < 0) return DescribeLackOfMemory("the stack of a crash");
  const bool is_told =
      socket.is_connected() &&
      socket.Send(wire::from_agent::PassiveHello{start.is_launched, StatusOf(settings, start)},
                  area);
  close(area);
  if (!is_told && start.needs_daemon) return Failure("cannot greet the daemon");
  HookFaults(wire::Level::kPassive);
  return "";
}

std::string BeginSampling(settings::Settings& settings, size_t pool_size,
                          const StartContext& start) {
  const Socket socket(settings.home);
  if (!socket.is_connected()) return DescribeMissingDaemon(settings.home);
  Stream* const stream = Stream::Create(pool_size);
  if (stream == nullptr) return DescribeLackOfMemory("its buffer");
  wire::Header& header = stream->header();
  header.level = wire::Level::kSampling;
  header.hazard = SamplingHazard();
  header.cpu_interval = settings.cpu_interval;
  header.parent_stream = start.parent_stream;
  // With more threads than one, registering would keep the host waiting for 10 ms.
  header.takes_expedited_barrier = start.is_starting && RegisterForBarrier();
  own_stream = stream;
  const bool is_told =
      socket.Send(wire::from_agent::Hello{StatusOf(settings, start)}, stream->descriptor());
  stream->CloseDescriptor();
  if (!is_told) return Failure("cannot greet the daemon");
  StartRecording(*stream, settings, start.is_starting);
  if (!start.notice.empty()) RecordNotice(start.notice);
  return "";
}

void ContinueSampling(Stream& stream, const settings::Settings& settings) {
  StartRecording(stream, settings, false);
}

bool IsLightLevelDetached() {
  return own_stream != nullptr ? own_stream->header().is_detached != 0 : MustAvoidSystemCalls();
}

void SuspendLightLevel() {
  StopSampling();
  Stream::SetLive(nullptr);
  AwaitSampleHandlers();
  AwaitThreadHooks();
  UnhookFaults();
  TakeBackSignalStack();
}

void EndLightLevel() {
  SuspendLightLevel();
  CloseFaultArea();
  if (own_stream == nullptr) return;
  NoteHandOver(*own_stream);
  std::exchange(own_stream, nullptr)->Retire(CountThreads() == 1);
}

void ForgetParentsStream() { own_stream = nullptr; }

}  // namespace tailfin::agent
