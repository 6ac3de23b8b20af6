// Admits agents, and knows every stream that is live. On the event loop's thread.
#pragma once

#include <map>
#include <memory>

#include "daemon/containers/outposts.hpp"
#include "daemon/control/doorkeeper.hpp"
#include "daemon/control/live_stream.hpp"

namespace tailfin::daemon {

class Registry {
 public:
  // Resumes the streams that an earlier daemon left open.
  Registry(EventLoop& loop, Repository& repository, Doorkeeper& doorkeeper, Descriptor listener,
           bool is_private);

  // Admits every agent that has already said hello. Requests begin with it, so they see a process
  // however short its life was.
  void CatchUp();
  // Takes the place of a listener whose name has been deleted.
  void ListenOn(Descriptor listener);
  // Begins a stream for a process that has no agent.
  std::shared_ptr<LiveStream> Observe(pid_t pid, uid_t caller);

  Outposts& outposts() { return outposts_; }
  std::shared_ptr<LiveStream> FindByStream(uint64_t id) const;
  // The one that is not ending, if any.
  std::shared_ptr<LiveStream> FindByPid(pid_t pid) const;
  const std::map<uint64_t, std::shared_ptr<LiveStream>>& streams() const { return streams_; }

 private:
  struct Caller {
    Descriptor socket;
    Peer peer;
    Doorkeeper::Ticket ticket;
    std::shared_ptr<void> watch;
  };

  void Resume(const StoredStream& stream);
  void MarkGap(const StoredStream& stream, bool lasts_until_now = false);
  void Greet(Descriptor socket);
  void Listen(uint64_t caller);
  void Admit(Descriptor socket, const Peer& peer, const Descriptor& memory_file,
             std::string_view status);
  bool Continues(const StoredStream& stream, const Peer& peer) const;
  void CheckRoom(uid_t owner, size_t buffer_size) const;
  StoredStream AddStream(pid_t pid, uid_t owner, const std::string& name, bool is_outside);
  std::shared_ptr<LiveStream> Open(const StoredStream& stream, Descriptor pidfd,
                                   std::shared_ptr<const SharedMemory> memory);

  EventLoop& loop_;
  Repository& repository_;
  Doorkeeper& doorkeeper_;
  const bool is_private_;
  const std::string boot_;
  Descriptor listener_;
  std::shared_ptr<void> listener_watch_;
  std::map<uint64_t, Caller> callers_;  // Connected, and yet to say hello; in order of arrival.
  uint64_t last_caller_ = 0;
  std::map<uint64_t, std::shared_ptr<LiveStream>> streams_;
  Outposts outposts_{loop_, [this] { CatchUp(); }};
};

}  // namespace tailfin::daemon
