// Further sockets for agents, each in a folder of a process that cannot reach the daemon's own. To
// the agent that folder is a home like any other, so a forked child finds it too. A socket is made,
// mended and removed with that process's rights, and lasts as long as any process that uses it.
// This runs on the control thread, which leaves all work in those folders to the pool for files.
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

class ContainerSockets {
 public:
  // `on_call` is told when Accept has something.
  ContainerSockets(EventLoop& loop, std::function<void()> on_call);
  ContainerSockets(const ContainerSockets&) = delete;
  ContainerSockets& operator=(const ContainerSockets&) = delete;
  ~ContainerSockets();

  // Listens in the folder at `path`, as process `pid` of user `owner` sees it. Throws if it cannot.
  void Open(pid_t pid, uid_t owner, const std::string& path);
  // For each stream that becomes live. Notes which socket its process came through, or opens the
  // one that an earlier daemon has noted.
  void Follow(Repository& repository, const StoredStream& stream);
  // Takes the listener in the daemon's own folder for agents, which containers mount, in place of
  // the last one. A closed descriptor changes nothing.
  void ListenForMounts(Descriptor listener);
  // The connections that are waiting.
  std::vector<Descriptor> Accept();

 private:
  struct Socket {
    SocketFolder folder;
    uid_t owner;
    SocketFolder::Id id = {};
    Descriptor listener = {};
    std::shared_ptr<void> watch = {};
    std::map<pid_t, Descriptor> users = {};  // With their pidfds.
    // It has a socket only if a new one was needed.
    std::future<SocketFolder::Listener> mending = {};
  };

  void Adopt(Socket& entry, SocketFolder::Listener listener);
  void TendSoon();
  void Tend();
  void MendAll();
  static void RemoveAll(const std::list<Socket>& sockets, model::Nanos patience);

  EventLoop& loop_;
  const std::function<void()> on_call_;
  std::list<Socket> sockets_;
  Descriptor mounted_listener_;
  std::shared_ptr<void> mounted_watch_;
  bool will_tend_ = false;
};

}  // namespace tailfin::daemon
