#include "daemon/features/observe/program.hpp"

namespace tailfin::daemon {
namespace {

// Every program may have the first, so that those whose readers are stalled starve no other.
constexpr size_t kAssuredQueueBytes = 1 << 20, kMaxQueueBytes = 64 << 20;
constexpr size_t kMaxBytesOfAllQueues = 256 << 20;
constexpr size_t kMaxCodeMappings = 8192;

std::atomic<size_t> bytes_of_all_queues;  // A figure only; it orders nothing.

}  // namespace

Program::Program(Birth birth, Program* parent) : birth_(std::move(birth)) {
  if (parent == nullptr) {
    faults_ = std::make_shared<SharedFaults>();
    return;
  }
  const std::lock_guard lock(parent->mutex_);
  code_ = parent->code_;
  is_code_shared_ = parent->is_code_shared_ = true;
  faults_ = parent->faults_;
}

Program::~Program() { bytes_of_all_queues -= queued_bytes_; }

std::shared_ptr<const symbols::CodeMap> Program::code() {
  const std::lock_guard lock(mutex_);
  is_code_shared_ = true;
  return code_;
}

bool Program::is_followed() {
  const std::lock_guard lock(mutex_);
  return code_ != nullptr;
}

void Program::SetCode(std::optional<symbols::CodeMap> code) {
  const std::lock_guard lock(mutex_);
  code_ = code ? std::make_shared<symbols::CodeMap>(std::move(*code)) : nullptr;
  is_code_shared_ = false;
}

void Program::AddCode(symbols::CodeMap::Entry entry) {
  const std::lock_guard lock(mutex_);
  if (code_ && code_->entries().size() >= kMaxCodeMappings) code_ = nullptr;
  if (!code_ || code_->HasGenerated(entry.mapping)) return;
  if (std::exchange(is_code_shared_, false)) code_ = std::make_shared<symbols::CodeMap>(*code_);
  code_->Add(std::move(entry));
}

std::shared_ptr<FaultMemory> Program::faults() {
  const std::lock_guard lock(mutex_);
  const std::lock_guard shared_lock(faults_->mutex);
  return faults_->memory;
}

void Program::SetFaults(std::shared_ptr<FaultMemory> faults, bool is_inherited) {
  const std::lock_guard lock(mutex_);
  if (!is_inherited) faults_ = std::make_shared<SharedFaults>();
  const std::lock_guard shared_lock(faults_->mutex);
  faults_->memory = std::move(faults);
}

void Program::Append(Arrival arrival, size_t bytes) {
  queued_bytes_ += bytes;
  bytes_of_all_queues += bytes;
  queue_.arrivals.push_back(std::move(arrival));
}

void Program::Push(QueuedSample sample) {
  const size_t bytes = sizeof(Arrival) + sample.state.stack.size();
  const std::lock_guard lock(mutex_);
  const size_t limit =
      bytes_of_all_queues < kMaxBytesOfAllQueues ? kMaxQueueBytes : kAssuredQueueBytes;
  needs_reader_ = true;
  if (queued_bytes_ + bytes > limit) {
    ++queue_.lost;
  } else {
    Append(std::move(sample), bytes);
  }
}

void Program::Push(CpuReading reading) {
  const std::lock_guard lock(mutex_);
  PushLocked(reading);
}

// A reading replaces one that is just before it, so readings alone never fill the queue. The first
// of a clock must stay.
void Program::PushLocked(CpuReading reading) {
  if (is_count_closed_ || !count_.has_clock) return;
  count_.last = reading.cpu_time = std::max(reading.cpu_time, count_.last.value_or(0));
  std::vector<Arrival>& arrivals = queue_.arrivals;
  const bool replaces = arrivals.size() >= 2 &&
                        std::holds_alternative<CpuReading>(arrivals.back()) &&
                        !std::holds_alternative<ClockChange>(arrivals[arrivals.size() - 2]);
  if (replaces) {
    arrivals.back() = reading;
  } else {
    Append(reading, sizeof(Arrival));
  }
}

void Program::ChangeClock(ClockChange clock, std::optional<model::Nanos> cpu_time) {
  const std::lock_guard lock(mutex_);
  if (cpu_time) PushLocked({*cpu_time});
  // The last reading may be later, or the only one there is.
  if (count_.has_clock && count_.last) cpu_time = count_.last;
  const bool has_clock = clock.kind != ClockChange::Kind::kOff;
  count_ = {has_clock, has_clock ? cpu_time : std::nullopt};
  needs_reader_ |= clock.NeedsPolling();
  Append(clock, sizeof(Arrival));
  if (cpu_time) PushLocked({*cpu_time});
}

std::optional<model::Nanos> Program::CloseCount() {
  const std::lock_guard lock(mutex_);
  is_count_closed_ = true;
  return count_.last;
}

Program::Count Program::count() {
  const std::lock_guard lock(mutex_);
  return count_;
}

void Program::SetStartOfCount(std::optional<model::Nanos> cpu_time) {
  const std::lock_guard lock(mutex_);
  count_.start = cpu_time;
}

void Program::AddLost(uint64_t samples) {
  const std::lock_guard lock(mutex_);
  queue_.lost += samples;
  needs_reader_ = true;
}

void Program::Announce() {
  std::unique_lock lock(mutex_);
  const std::function<void()> listener = needs_reader_ ? listener_ : nullptr;
  lock.unlock();
  if (listener) listener();
}

void Program::Listen(std::function<void()> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

bool Program::HasSamples() {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(queue_.arrivals, [](const Arrival& arrival) {
    return std::holds_alternative<QueuedSample>(arrival);
  });
}

Program::Taken Program::Take() {
  const std::lock_guard lock(mutex_);
  return TakeLocked();
}

std::optional<Program::Taken> Program::TakeIfSimple() {
  const std::lock_guard lock(mutex_);
  return needs_reader_ ? std::nullopt : std::optional(TakeLocked());
}

Program::Taken Program::TakeLocked() {
  needs_reader_ = false;
  bytes_of_all_queues -= std::exchange(queued_bytes_, 0);
  return std::exchange(queue_, {});
}

}  // namespace tailfin::daemon
