// An outpost is a further socket for agents, in a folder of a process that cannot reach the
// daemon's own. To the agent it is a home like any other, so a forked child finds it too. It is
// made, mended and removed as that process could, and lasts as long as a process that uses it.
// On the event loop's thread, which leaves all work in those folders to other threads.
#pragma once

#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>

#include "daemon/features/containers/socket_folder.hpp"
#include "daemon/runtime/event_loop.hpp"
#include "daemon/store/repository.hpp"

namespace tailfin::daemon {

class Outposts {
 public:
  // `on_call` is told when Accept has something.
  Outposts(EventLoop& loop, std::function<void()> on_call);
  Outposts(const Outposts&) = delete;
  Outposts& operator=(const Outposts&) = delete;
  ~Outposts();

  // Listens in the folder at `path`, as process `pid` of user `owner` sees it. Throws if it cannot.
  void Open(pid_t pid, uid_t owner, const std::string& path);
  // For each stream that becomes live. Notes which outpost its process came through, or opens the
  // one that an earlier daemon has noted.
  void Follow(const StoredStream& stream);
  // Takes the listener in the daemon's own folder for agents, which containers mount, in place of
  // the last one. A closed descriptor changes nothing.
  void ListenForMounts(Descriptor listener);
  // The connections that are waiting.
  std::vector<Descriptor> Accept();

 private:
  struct Outpost {
    SocketFolder folder;
    uid_t owner;
    SocketFolder::Id id = {};
    Descriptor listener = {};
    std::shared_ptr<void> watch = {};
    std::map<pid_t, Descriptor> users = {};  // With their pidfds.
    // It has a socket only if a new one was needed.
    std::future<SocketFolder::Listener> mending = {};
  };

  void Adopt(Outpost& outpost, SocketFolder::Listener listener);
  void TendSoon();
  void Tend();
  void MendAll();
  static void RemoveAll(const std::list<Outpost>& outposts, model::Nanos patience);

  EventLoop& loop_;
  const std::function<void()> on_call_;
  std::list<Outpost> outposts_;
  Descriptor mounted_listener_;
  std::shared_ptr<void> mounted_watch_;
  bool will_tend_ = false;
};

}  // namespace tailfin::daemon
