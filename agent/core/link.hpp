// The link thread: it finds the daemon, hands over the stream, and applies what the daemon asks.
#pragma once

#include <semaphore.h>

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/start_mode.hpp"
#include "agent/core/stream.hpp"

namespace tailfin::agent {

class Link {
 public:
  enum class Ending { kEndsStream, kKeepsStream };

  // Other threads call these three, one at a time. The first two hand over settings, wait for the
  // link thread's answer, and give what went wrong. `notice` may be empty.
  std::string StartThread(const settings::Settings& settings, const std::string& notice,
                          StartMode mode);
  std::string Ask(std::string_view options, StartMode mode);
  // Gives the stream, if there is one. Its header says kSampling only if recording goes on in it.
  Stream* EndThread(Ending ending);
  void Wake() const;

  // Call these only while there is no link thread.
  const settings::Settings& settings() const { return settings_; }
  bool is_detached() const { return detached_; }
  // Gives false if the parent was detached.
  bool CopySettingsInChild(settings::Settings& settings) const;

  // Only the link thread calls these.
  bool Send(const wire::from_agent::Message& message, int descriptor = -1) const;
  void Notify(const std::string& message);
  void Fail(const std::string& message);
  void TickSoon() { tick_soon_ = true; }

  // The list has the order of agent/parts.cpp, and is complete before any link exists.
  static constinit inline Component* components = nullptr;
  // Stored before its thread exists, and loaded from anywhere. It is never freed.
  static constinit inline std::atomic<Link*> current{nullptr};

 private:
  struct Request {
    std::string_view options;
    StartMode mode;
    std::string error = {};
    std::optional<Ending> ending = {};
  };

  std::string TakeOwnDescriptors();
  void Run();
  void Leave(Ending ending);
  bool IsLastThread();
  void Wait();
  void Answer(Request& request);
  void ReadMessages();
  void Handle(const wire::from_daemon::Message& message);
  void Tick(bool woken);

  void Reply(const std::string& error) const;
  std::string ApplyDaemonsOptions(std::string_view options, bool resumes);
  std::string Change(std::string_view options);
  std::string Connect();
  void Disconnect();
  void Configure();
  void Detach();
  std::string Status() const;
  void PublishSettings();

  settings::Settings settings_;
  bool detached_ = false;
  std::string first_notice_;
  // What a forked child inherits. fork copies memory at one instant, and the release store in
  // PublishSettings comes after the new copy is whole and before the old one is freed.
  struct Inheritance {
    settings::Settings settings;
    bool detached;
  };
  std::atomic<const Inheritance*> inheritance_{nullptr};

  // Ask's store releases the request to the link thread; `answered_` gives it back.
  std::atomic<Request*> request_{nullptr};
  sem_t answered_{};
  std::optional<pthread_t> thread_;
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
  int64_t next_last_thread_check_ = 0;
  int64_t host_cpu_at_tick_ = 0;
  int64_t register_barrier_at_ = 0;
};

}  // namespace tailfin::agent
