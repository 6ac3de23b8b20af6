// The daemon's control thread, on Boost.Asio. That slow header stays in one source file.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "common/base/file.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class EventLoop {
 public:
  using Task = std::function<void()>;
  using Send = std::function<void(std::string reply, Descriptor enclosure)>;
  struct Greeting {
    // For each request of this client. It calls `send` once, now or later, on the loop's thread.
    std::function<void(const std::string& request, const Send& send)> handle;
    std::string refusal = {};  // Without `handle`, the one reply that the client gets.
  };
  using Greet = std::function<Greeting(int socket)>;

  EventLoop();
  ~EventLoop();

  // From any thread.
  void Post(Task task);
  void After(model::Nanos delay, Task task);
  void Every(model::Nanos interval, const Task& task);
  void OnHangUp(const Task& task);
  // Calls `task` whenever the descriptor is readable, for as long as the result is kept.
  [[nodiscard]] std::shared_ptr<void> Watch(int descriptor, Task task);
  // Serves messages, each behind its size.
  void Serve(Descriptor listener, Greet greet);

  // Throws unless the caller is on the thread that made the loop. `action` names what needs that.
  void RequireOwnThread(const char* action) const;

  // Until Stop, SIGTERM or SIGINT.
  void Run();
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tailfin::daemon
