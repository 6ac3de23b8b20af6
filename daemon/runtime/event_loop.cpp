#include "daemon/runtime/event_loop.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <optional>
#include <thread>

#include "daemon/runtime/log.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

namespace asio = boost::asio;
using Local = asio::local::stream_protocol;
using boost::system::error_code;

constexpr uint32_t kMaxRequestSize = 64 << 10;

std::string SizeOf(const std::string& message) {
  const auto size = static_cast<uint32_t>(message.size());
  return {reinterpret_cast<const char*>(&size), sizeof size};
}

// Ends with an exception when the client goes.
asio::awaitable<void> Converse(Local::socket client, EventLoop::Greeting greeting) {
  struct Pending {
    asio::steady_timer arrived;
    std::optional<std::string> reply = {};
    Descriptor enclosure = {};
  };
  for (;;) {
    uint32_t size = 0;
    co_await asio::async_read(client, asio::buffer(&size, sizeof size), asio::use_awaitable);
    if (size > kMaxRequestSize) co_return;
    std::string request(size, '\0');
    co_await asio::async_read(client, asio::buffer(request), asio::use_awaitable);

    const auto pending = std::make_shared<Pending>(
        Pending{asio::steady_timer(client.get_executor(), asio::steady_timer::time_point::max())});
    greeting.handle(request, [pending](std::string reply, Descriptor enclosure) {
      pending->enclosure = std::move(enclosure);
      pending->reply = std::move(reply);
      pending->arrived.cancel();
    });
    error_code cancelled;
    if (!pending->reply) {
      co_await pending->arrived.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
    }
    std::string& reply = pending->reply.value();
    if (!pending->enclosure) {
      reply.insert(0, SizeOf(reply));
    } else if (!wire::SendMessage(client.native_handle(), SizeOf(reply),
                                  pending->enclosure.get())) {
      co_return;  // It asks without reading the replies.
    }
    co_await asio::async_write(client, asio::buffer(reply), asio::use_awaitable);
  }
}

asio::awaitable<void> Accept(Local::acceptor acceptor, EventLoop::Greet greet) {
  for (;;) {
    error_code error;
    Local::socket client =
        co_await acceptor.async_accept(asio::redirect_error(asio::use_awaitable, error));
    if (error) {
      asio::steady_timer pause(acceptor.get_executor(), std::chrono::milliseconds(100));
      co_await pause.async_wait(asio::use_awaitable);
    } else if (EventLoop::Greeting greeting = greet(client.native_handle()); greeting.handle) {
      asio::co_spawn(acceptor.get_executor(), Converse(std::move(client), std::move(greeting)),
                     asio::detached);
    } else {
      wire::SendMessage(client.native_handle(), SizeOf(greeting.refusal) + greeting.refusal);
    }
  }
}

class DescriptorWatch : public std::enable_shared_from_this<DescriptorWatch> {
 public:
  DescriptorWatch(asio::io_context& context, int descriptor, EventLoop::Task task)
      : descriptor_(context, descriptor), task_(std::move(task)) {}
  DescriptorWatch(const DescriptorWatch&) = delete;
  DescriptorWatch& operator=(const DescriptorWatch&) = delete;
  ~DescriptorWatch() { descriptor_.release(); }  // NOLINT(bugprone-exception-escape): it is open.

  void Wait() {
    descriptor_.async_wait(asio::posix::stream_descriptor::wait_read,
                           [weak = weak_from_this()](const error_code&) {
                             EventLoop::Task task;
                             if (const auto self = weak.lock()) {
                               task = self->task_;
                               self->Wait();
                             }
                             if (task) task();  // It may end the watch, and close the descriptor.
                           });
  }

 private:
  asio::posix::stream_descriptor descriptor_;
  EventLoop::Task task_;
};

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
  asio::signal_set signals{context, SIGTERM, SIGINT};
  asio::signal_set hang_up{context, SIGHUP};
  std::thread::id thread = std::this_thread::get_id();
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::Post(Task task) { asio::post(state_->context, std::move(task)); }

void EventLoop::After(model::Nanos delay, Task task) {
  auto timer =
      std::make_shared<asio::steady_timer>(state_->context, std::chrono::nanoseconds(delay));
  timer->async_wait([timer, task = std::move(task)](const error_code&) { task(); });
}

void EventLoop::Every(model::Nanos interval, const Task& task) {
  After(interval, [this, interval, task] {
    Every(interval, task);
    task();
  });
}

void EventLoop::OnHangUp(const Task& task) {
  state_->hang_up.async_wait([this, task](const error_code&, int) {
    OnHangUp(task);
    task();
  });
}

std::shared_ptr<void> EventLoop::Watch(int descriptor, Task task) {
  auto watcher = std::make_shared<DescriptorWatch>(state_->context, descriptor, std::move(task));
  watcher->Wait();
  return watcher;
}

void EventLoop::Serve(Descriptor listener, Greet greet) {
  asio::co_spawn(
      state_->context,
      Accept(Local::acceptor(state_->context, Local(), listener.Release()), std::move(greet)),
      asio::detached);
}

void EventLoop::RequireOwnThread(const char* action) const {
  if (state_->thread != std::this_thread::get_id()) {
    throw std::logic_error(std::string(action) + " off the control thread");
  }
}

void EventLoop::Run() {
  state_->signals.async_wait([this](const error_code&, int) { Stop(); });
  while (!state_->context.stopped()) {
    try {
      state_->context.run();
    } catch (const std::exception& error) {
      // One process's trouble must not end the others' recordings.
      LogWarning("a task failed", {{"cause", error.what()}});
    }
  }
}

void EventLoop::Stop() { state_->context.stop(); }

}  // namespace tailfin::daemon
