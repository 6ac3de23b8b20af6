// The link thread: it finds the daemon, hands over the stream, and applies what the daemon asks.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <string>
#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/stream.hpp"

namespace tailfin::agent {

class Link {
 public:
  // One that begins detached looks for no daemon until it is asked to.
  Link(wire::Settings settings, bool detached);

  // From any other thread, one at a time: starts the link thread if need be, hands it the options,
  // and waits for its answer.
  std::string Ask(std::string_view options, StartMode mode);
  void Wake() const;
  // Like Ask. Ends the link thread and its stream; Ask begins both anew. True if it was not
  // detached.
  bool EndThread();

  // The link that a forked child continues with.
  Link* MakeSuccessor() const;
  // Before Ask, in a child where nobody can ever have the loader's lock.
  void Strand() { is_stranded_ = true; }

  // On the link thread.
  bool Send(std::string_view message, int descriptor) const;
  void Notify(const std::string& message);
  void Fail(const std::string& message);
  void TickSoon() { tick_soon_ = true; }

  // Newest last. Added to only before any link exists.
  static constinit inline Component* components = nullptr;
  // Set before the link thread starts, which reports it once recording begins.
  static constinit inline const std::string* startup_notice = nullptr;
  // Also set before. While the settings name no home, this is tried and then the host-wide one.
  static constinit inline const std::string* own_home = nullptr;

 private:
  struct Request {
    std::string_view options;
    StartMode mode;
    std::string error;
    bool ends_thread = false;
  };

  std::string StartThread();
  std::string TakeOwnDescriptors();
  [[noreturn]] void RefuseForever(const std::string& defect);
  void Run();
  void Leave();
  void Wait();
  void Answer(Request& request);
  void ReportStranded(Request& request);
  void ReadMessages();
  void Tick(bool woken);

  std::string Obey(std::string_view options, bool resumes);
  std::string Change(std::string_view options);
  std::string Connect();
  int ChooseHome();
  void Disconnect();
  void Configure();
  void Detach();
  std::string Status() const;
  void PublishSettings();

  wire::Settings settings_;
  bool detached_;
  bool is_stranded_ = false;
  // What a forked child inherits. fork copies memory at one instant, and the release store in
  // PublishSettings comes after the new copy is whole and before the old one is freed.
  struct Legacy {
    wire::Settings settings;
    bool detached;
  };
  std::atomic<const Legacy*> legacy_{nullptr};

  // Ask's store releases the request to the link thread; `answered_` gives it back.
  std::atomic<Request*> request_{nullptr};
  sem_t answered_;
  bool has_thread_ = false;
  std::atomic<pid_t> thread_id_{0};  // Stored once the thread can be woken; loaded in Wake.
  const pid_t pid_ = getpid();

  int socket_ = -1;
  int wake_fd_ = -1;
  Stream* stream_ = nullptr;
  bool recording_ = false;
  std::vector<std::string> notices_;
  std::string* refusal_ = nullptr;  // Set while a change can be refused.
  bool tick_soon_ = false;
  int64_t next_tick_ = 0;
  int64_t next_connect_ = 0;
  int64_t host_cpu_at_tick_ = 0;
  int64_t register_barrier_at_ = 0;
};

}  // namespace tailfin::agent
