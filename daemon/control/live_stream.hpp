// A stream whose process may still write: its recorder, and its agent's connection if there is one.
// Everything here runs on the control thread.
#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "common/settings/settings.hpp"
#include "daemon/features/observe/observer.hpp"
#include "daemon/ingest/stream_recorder.hpp"
#include "daemon/runtime/event_loop.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

class LiveStream : public std::enable_shared_from_this<LiveStream> {
 public:
  struct Answer {
    std::string error;
    std::vector<std::string> notices = {};
  };
  enum class Request { kSet, kResume, kDetach };
  using OnAnswer = std::function<void(const Answer&)>;

  // What all streams of a daemon share.
  struct Parts {
    EventLoop& loop;
    Repository& repository;
    IngestThreads& threads;
    std::shared_ptr<Hub> hub;
    bool keeps_journal;
  };

  LiveStream(const Parts& parts, const StoredStream& stream, const Observer::Subject& subject);

  // `on_ending` is called as its last pass is ordered, and `on_ended` once all of it is on disk.
  // `hear_agents` is called first if the process ends before an agent of its has been heard.
  void Start(std::function<void()> on_ending, std::function<void()> on_ended,
             std::function<void()> hear_agents);
  // `status` is the argument of the agent's hello.
  void Connect(Descriptor socket, std::string_view status);
  // The same for a passive agent, which has hung up already. Its notices are a line each.
  void Join(const FollowRule& rule, std::string_view notices);
  // For a stream whose settings the daemon keeps. Gives what does not work as they ask.
  std::vector<std::string> Begin(const settings::Settings& settings, bool is_detached = false);
  void NoteOutdatedAgent();
  // Puts it in the recording, once.
  void Notify(const std::string& message) { observer_->Notify(message); }
  // For standing rules that have chosen the process, by their selectors.
  void JoinRules(const std::vector<std::string>& selectors);
  // `task` is called once, as soon as the agent is without its thread.
  void WhenThreadless(std::function<void()> task);
  // Notices at once what the loop would notice later: messages, an exec, the end of the process.
  void CatchUp();
  // The same, and it looks in /proc for what neither a socket nor the hub would tell of: an exec,
  // or an agent that has given its memory back.
  void CheckProgram();
  // About once a second.
  void Poll();
  void End(Phase phase = Phase::kEnd);

  // Below the full level the daemon answers in the agent's place.
  void Ask(Request request, std::string_view options, OnAnswer on_answer);
  // `done` gets the stream as it then is, unless it has ended; and its threads, if those are asked
  // for.
  void Flush(const control::Flush& request,
             std::function<void(const Flushed&, control::Stream&)> done);
  // Adds what the features have to say, and the losses that a full disk has yet to hear of.
  void Describe(control::Stream& message);
  StreamRecorder& recorder() { return recorder_; }

  uint64_t id() const { return id_; }
  bool AwaitsAgent() const { return level() == wire::Level::kFull && !has_agent(); }
  const std::string& name() const { return name_; }
  pid_t pid() const { return pid_; }
  uid_t owner() const { return owner_; }
  const SharedMemory* memory() const { return memory_.get(); }
  Program& program() const { return *program_; }
  const std::shared_ptr<Program>& shared_program() const { return program_; }
  const settings::Settings& settings() const { return settings_; }
  wire::Level level() const;
  bool is_threadless() const { return level() == wire::Level::kSampling; }
  bool has_outdated_agent() const { return has_outdated_agent_; }
  // Whether its socket is open.
  bool has_agent() const { return socket_watch_ != nullptr; }
  bool is_detached() const { return memory_ ? memory_->header().is_detached != 0 : is_detached_; }
  bool is_ending() const { return is_ending_; }

 private:
  // Features send from other threads.
  struct Socket {
    std::mutex mutex;
    Descriptor descriptor;
  };

  SendToAgent MakeSender() const;
  void ReadMessages();
  void HangUp();
  void RestIfStill(bool has_run);
  // Of the memory that an agent without a socket shares; 0 if an exec would be noticed otherwise.
  uint64_t InodeToLookFor() const;
  void SetDetached(bool is_detached);
  std::vector<std::string> TakeStatus(std::string_view status);
  Answer AnswerForAgent(Request request, std::string_view options);

  EventLoop& loop_;
  Repository& repository_;
  const uint64_t id_;
  const std::string name_;
  const pid_t pid_;
  const uid_t owner_;
  const symbols::TargetFiles files_{pid_, owner_};
  const std::shared_ptr<Hub> hub_;
  const std::shared_ptr<Program> program_;
  const std::shared_ptr<const Descriptor> pidfd_;
  const std::shared_ptr<const SharedMemory> memory_;
  const std::shared_ptr<Socket> socket_ = std::make_shared<Socket>();
  const std::shared_ptr<Observer> observer_;
  StreamRecorder recorder_;
  const Contributors features_;
  std::shared_ptr<void> pidfd_watch_, socket_watch_;
  std::deque<std::shared_ptr<OnAnswer>> waiting_;  // Emptied in place when one times out.
  std::function<void()> on_ending_, on_ended_, on_threadless_;
  RunDetector run_detector_{pid_};
  int still_polls_ = 0;            // In a row.
  std::string program_signature_;  // As of the last poll.
  settings::Settings settings_;
  settings::Labels labels_;  // Those that its next chunk will have.
  bool is_detached_ = false;
  bool has_begun_ = false;  // Some settings have been taken.
  bool has_outdated_agent_ = false;
  bool is_ending_ = false;
};

}  // namespace tailfin::daemon
