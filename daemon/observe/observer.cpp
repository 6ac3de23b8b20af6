#include "daemon/observe/observer.hpp"

#include <sys/eventfd.h>

#include <sstream>

#include "format/base/error.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/settings.hpp"

namespace tailfin::daemon {

using namespace std::chrono_literals;

Observer::~Observer() {
  HandToThread({});
  if (thread_.joinable()) thread_.join();
}

const ProcessThreads& Observer::process() {
  if (!process_) process_.emplace(pid_);
  return *process_;
}

void Observer::Configure(const wire::Settings* settings) {
  PerfPlan plan;
  if (settings != nullptr)
    plan = {settings->cpu_interval, settings->counter, settings->counter_period};
  if (plan.cpu_interval == 0 && plan.counter == nullptr) {
    plan = {};
    samples_all_ = !has_agent_;
    inner_ids_.clear();
  }
  Samplers samplers = samplers_;
  if (plan != plan_) samplers.perf = MakePerfSampler(plan);
  plan_ = plan;
  const model::Nanos interval = settings != nullptr ? settings->wall_interval : 0;
  const bool has_within = settings != nullptr && !settings->within.empty();
  if (interval != wall_interval_ || has_within != has_within_) {
    samplers.wall = interval != 0
                        ? std::make_shared<WallSampler>(process(), interval, memory_, has_within)
                        : nullptr;
    if (interval != 0) Notify(WallSampler::WhyNoStacks(files_));
  }
  wall_interval_ = interval;
  has_within_ = has_within;
  const bool wants_hooks =
      settings != nullptr && (settings->alloc_interval != 0 || settings->leaks ||
                              settings->lock_threshold || !settings->profile.empty());
  if (!std::exchange(wants_hooks_, wants_hooks) && wants_hooks && !has_agent_) {
    Notify(
        "--alloc, --leaks, --lock and --profile record nothing in a process that is sampled from "
        "outside; --wall and --counter page-faults work there");
  }
  if (settings != nullptr) {
    const std::lock_guard lock(mutex_);
    thread_pattern_ = settings->threads;
  }
  HandToThread(std::move(samplers));
}

void Observer::Receive(std::string_view word, std::string_view argument, const Descriptor&) {
  if (word != "observe" || samples_all_) return;
  samples_all_ = argument == "all";
  const size_t before = inner_ids_.size();
  std::istringstream list{std::string(argument)};
  for (pid_t id = 0; inner_ids_.size() < wire::kMaxThreads && list >> id;) inner_ids_.insert(id);
  if (samples_all_ || inner_ids_.size() != before)
    HandToThread({MakePerfSampler(plan_), samplers_.wall});
}

std::shared_ptr<PerfSampler> Observer::MakePerfSampler(const PerfPlan& plan) {
  if (plan == PerfPlan{} || (!samples_all_ && inner_ids_.empty())) return nullptr;
  auto sampler = std::make_shared<PerfSampler>(process(), plan);
  try {
    if (samples_all_) {
      sampler->AddAllThreads();
    } else {
      for (const pid_t id : process().List()) {
        if (inner_ids_.contains(process().InnerId(id))) sampler->AddThread(id);
      }
    }
    // Later, the kernel itself takes the events from a process that runs a set-id program.
    if (!files_.MayInspect())
      throw Error(
          "threads cannot be sampled from outside, since the process's user may not trace it");
  } catch (const Error& error) {
    if (!has_agent_) throw;
    Notify(error.what());
    return nullptr;
  }
  for (const std::string& notice : sampler->TakeNotices()) Notify(notice);
  return sampler;
}

void Observer::Notify(const std::string& message) {
  if (message.empty() || std::ranges::count(notices_, message) != 0) return;
  notices_.push_back(message);
  const std::lock_guard lock(mutex_);
  ready_.notices.push_back(message);
}

void Observer::HandToThread(Samplers samplers) {
  const std::lock_guard lock(mutex_);
  std::swap(samplers_, samplers);
  if (is_running_) return Wake();
  if (!samplers_.perf && !samplers_.wall) return;
  if (thread_.joinable()) thread_.join();
  if (!wake_) wake_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  thread_ = std::thread([this] { Run(); });
  is_running_ = true;
}

void Observer::Wake() const { eventfd_write(wake_.get(), 1); }

// Until a ring fills, the next round is due, or Wake is called.
void Observer::Sleep(const Samplers& working) const {
  model::Nanos pause = 100 * model::kMillisecond;
  if (working.wall) {
    pause = std::clamp<model::Nanos>(working.wall->next_round() - wire::SteadyNow(), 0,
                                     working.perf ? pause : model::kSecond);
  }
  std::vector<pollfd> watched;
  if (working.perf) watched = working.perf->watched();
  watched.push_back({wake_.get(), POLLIN, 0});
  const timespec timeout = wire::ToTimespec(pause);
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
  for (size_t index = 0; index + 1 < watched.size(); ++index) {
    if ((watched[index].revents & POLLHUP) != 0) working.perf->watched()[index].fd = -1;
  }
  eventfd_t count = 0;
  if (watched.back().revents != 0) eventfd_read(wake_.get(), &count);
}

void Observer::Run() {
  symbols::ProcessUnwinder unwinder(symbols::ModuleStore::Shared(), files_);
  for (Samplers working;;) {
    std::unique_lock lock(mutex_);
    Samplers next = samplers_;
    const uint64_t asked = settlings_asked_;
    const bool is_asked = asked != settlings_done_;
    lock.unlock();

    Observations found;
    if (working.perf && working.perf != next.perf) working.perf->Drain(unwinder, true, found);
    if (working.wall && working.wall != next.wall) working.wall->Round(unwinder, true, found);
    working = std::move(next);
    if (working.perf) working.perf->Drain(unwinder, is_asked, found);
    if (working.wall && (is_asked || wire::SteadyNow() >= working.wall->next_round())) {
      working.wall->Round(unwinder, is_asked, found);
    }

    lock.lock();
    ready_.TakeFrom(found);
    is_running_ = working.perf || working.wall || samplers_.perf || samplers_.wall;
    settlings_done_ = is_running_ ? asked : settlings_asked_;
    settled_.notify_all();
    if (!is_running_) return;
    lock.unlock();
    Sleep(working);
  }
}

void Observer::Contribute(ChunkSeries& series, Moment moment) {
  if (moment == Moment::kSeal) return;  // Too late for new frames to get their names.
  std::unique_lock lock(mutex_);
  if (moment != Moment::kRoutine && is_running_) {
    const uint64_t asked = ++settlings_asked_;
    Wake();
    // A living agent's memory wants draining; what comes late is in the next dump.
    const auto patience = has_agent_ && moment == Moment::kFlush ? 20ms : 10s;
    settled_.wait_for(lock, patience, [&] { return settlings_done_ >= asked; });
  }
  const Observations taken = std::exchange(ready_, {});
  const std::string threads = thread_pattern_;
  lock.unlock();
  if (taken.empty()) return;
  try {
    WriteObservations(taken, threads, series);
    series.chunk().Write();
  } catch (const Error&) {
    lock.lock();
    ready_.lost += taken.lost + taken.samples.size();
    throw;
  }
}

}  // namespace tailfin::daemon
