// The daemon's control thread, on Boost.Asio. That slow header stays in one source file.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "format/base/file.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class EventLoop {
 public:
  using Task = std::function<void()>;
  // Calls `reply` once, now or later, on the loop's thread.
  using Handler =
      std::function<void(const std::string& request, std::function<void(std::string)> reply)>;

  EventLoop();
  ~EventLoop();

  // From any thread.
  void Post(Task task);
  void After(model::Nanos delay, Task task);
  // Calls `task` whenever the descriptor is readable, for as long as the result is kept.
  [[nodiscard]] std::shared_ptr<void> Watch(int descriptor, Task task);
  // Serves messages, each behind its size, to clients of our own user and to root.
  void Serve(Descriptor listener, Handler handler);

  // Until Stop, SIGTERM or SIGINT.
  void Run();
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tailfin::daemon
