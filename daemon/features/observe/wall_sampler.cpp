#include "daemon/features/observe/wall_sampler.hpp"

#include <algorithm>
#include <atomic>

#include "common/process/process_clock.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// A thread that has run within this time is read in every round.
constexpr model::Nanos kLately = 300 * model::kMillisecond;
// The others are read and reported this often, unless the whole process is idle.
constexpr model::Nanos kReportPeriod = 10 * model::kSecond;
constexpr size_t kWaitsAtOnce = 64;

std::atomic<size_t> samplers_of_daemon{0};  // A figure only; it orders nothing.

bool IsBlocked(char state) {
  return std::string_view("SIDTt").find(state) != std::string_view::npos;
}

// On the steady clock. /proc gives it in whole ticks since the boot.
model::Nanos StartOf(const ProcessStat& stat) {
  static const model::Nanos kTick = model::kSecond / sysconf(_SC_CLK_TCK);
  return static_cast<model::Nanos>(stat.start_time()) * kTick + kTick / 2 + wire::SteadyNow() -
         wire::ReadNanos(CLOCK_BOOTTIME);
}

}  // namespace

// Most programs of a build are gone before their first round, and so cost nothing.
WallSampler::WallSampler(const Subject& subject, model::Nanos interval, bool is_asked_for,
                         bool has_within)
    : subject_(subject),
      process_(subject.process),
      has_within_(has_within),
      began_(wire::SteadyNow()),
      reader_(subject.files, process_, subject.runtimes, subject.agent, !is_asked_for),
      pacer_(interval, is_asked_for),
      now_(began_),
      next_round_(subject.is_young ? began_ + interval : began_),
      last_news_(began_),
      last_full_report_(began_) {
  ++samplers_of_daemon;
}

WallSampler::~WallSampler() { --samplers_of_daemon; }

void WallSampler::Round(const std::function<symbols::ProcessUnwinder&()>& unwinder,
                        Reporting reporting, Observations& out) {
  const model::Nanos cost_before = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
  const model::Nanos last_round = std::exchange(now_, wire::SteadyNow());
  // The stream looks at the process's clock each second, and wakes a dormant sampler. Where the gap
  // was long only for want of news, the waits on both sides of it have an equal claim.
  still_until_ = is_dormant_ ? std::max(last_round, now_ - WallPacer::kLongestQuietGap / 2)
                             : std::min(last_round + gap_for_quiet_ / 2, (last_round + now_) / 2);
  settles_ = reporting != Reporting::kAsDue;
  unwinder_ = &unwinder;
  marked_slots_.reset();

  const std::optional<model::Nanos> cpu_time =
      reporting != Reporting::kFinal && process_.Count() != 0 ? ReadCpuTime(process_.pid())
                                                              : std::nullopt;
  if (!cpu_time) {
    while (!accounts_.empty()) Remove(accounts_.begin(), now_, out);
    next_round_ = INT64_MAX;
    return;
  }
  const bool is_first = cpu_time_ < 0;
  const model::Nanos used = is_first ? 0 : *cpu_time - cpu_time_;
  cpu_time_ = *cpu_time;
  if (used != 0 || !are_all_waiting_) LookAtThoseThatRan(*cpu_time, out);
  const bool is_idle = cpu_time_ - cpu_at_full_report_ < (now_ - last_full_report_) / 1000;
  if (settles_ || (now_ - last_full_report_ >= kReportPeriod && !is_idle)) ReportStillThreads(out);
  Pace(now_ - last_round, is_first ? 0 : wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - cost_before,
       used);
}

void WallSampler::Pace(model::Nanos passed, model::Nanos cost, model::Nanos used) {
  const WallPacer::Gap gap = pacer_.Next({passed, cost, used, now_ - last_news_, accounts_.size(),
                                          samplers_of_daemon, std::exchange(changed_waits_, 0)});
  gap_for_quiet_ = gap.for_quiet;
  next_round_ = now_ + gap.whole;
  is_dormant_ = used == 0 && are_all_waiting_ && gap.whole >= WallPacer::kLongestQuietGap;
}

void WallSampler::LookAtThoseThatRan(model::Nanos cpu_time, Observations& out) {
  are_all_waiting_ = true;
  const bool has_listed = process_.Count() != accounts_.size();
  if (has_listed) ListThreads();
  // The threads are read after the process, so their sum can only be too high.
  auto next = accounts_.begin();
  while (next != accounts_.end() && (!next->is_waiting() || now_ - next->last_ran < kLately ||
                                     cpu_time - known_cpu_ > ended_cpu_)) {
    Look(next++, still_until_, out);
  }
  // One thread may have ended, and another begun.
  const bool is_unexplained = cpu_time - known_cpu_ > ended_cpu_;
  if (is_unexplained && !has_listed) ListThreads();
  if (is_unexplained || ended_cpu_ > cpu_time - known_cpu_) {
    const model::Nanos excess = ReadCpuTime(process_.pid()).value_or(cpu_time) - known_cpu_;
    ended_cpu_ = is_unexplained ? excess : std::min(ended_cpu_, excess);
  }
  DescribeCaught(out);
}

// A thread that is older than the sampler counts from its present reading.
void WallSampler::ListThreads() {
  for (const pid_t id : process_.List()) {
    const std::optional<ProcessStat> stat =
        by_id_.contains(id) ? std::nullopt : process_.ReadStat(id);
    if (!stat) continue;
    const model::Nanos start = std::min(StartOf(*stat), now_);
    const bool is_new = start >= began_ - (subject_.is_young ? 100 * model::kMillisecond : 0);
    const RunCount count = is_new ? RunCount() : process_.ReadRunCount(id).value_or(RunCount());
    const model::Nanos since = is_new                     ? start
                               : IsBlocked(stat->state()) ? began_
                                                          : wire::SteadyNow();
    by_id_[id] = accounts_.emplace(accounts_.begin(), id, since, count);
    accounts_.front().entry = {kObservedThread | id, static_cast<uint64_t>(process_.InnerId(id)),
                               stat->name()};
    accounts_.front().os_name = stat->name();
    known_cpu_ += count.cpu_time;
    are_all_waiting_ = false;
  }
}

void WallSampler::Look(Accounts::iterator account, model::Nanos still_until, Observations& out) {
  // It is tried again, since the waits of a thread that blocks often and briefly are soon over.
  constexpr int kTries = 4;
  const pid_t id = account->id();
  std::optional<RunCount> count = process_.ReadRunCount(id);
  if (account->is_waiting() && count && *count == account->ledger().count()) {
    account->last_read = now_;
    return account->StayUntil(now_, out);
  }
  account->StayUntil(still_until, out);
  accounts_.splice(accounts_.begin(), accounts_, account);
  for (int tries = 1;; ++tries, count = process_.ReadRunCount(id)) {
    const model::Nanos time = wire::SteadyNow();
    const std::optional<ProcessStat> stat = process_.ReadStat(id);
    if (!stat) return Remove(account, (still_until + now_) / 2, out);
    const RunCount counted = count.value_or(account->ledger().count());
    known_cpu_ += counted.cpu_time - account->ledger().count().cpu_time;
    // Where the kernel does not count, a thread is taken to have done all along what it does now.
    const bool has_left = stat->state() == 'Z' || stat->state() == 'X';
    if (has_left || (!count && !IsBlocked(stat->state()))) {
      are_all_waiting_ &= has_left;
      return account->Skip(time, counted, out);
    }
    account->Advance(time, counted);
    account->last_ran = account->last_read = now_;
    if (std::exchange(account->os_name, stat->name()) != stat->name()) {
      account->Report(true, out);
      account->entry = {account->entry.trace_id, account->entry.os_id, stat->name()};
      subject_.runtimes.ForgetName(account->entry);
    }
    subject_.runtimes.RecallName(account->entry);
    ReadSlot(*account, out);
    if (IsBlocked(stat->state()) && TryToCatch(*account, count, stat->state(), out)) return;
    if (tries == kTries || !account->hides_waits()) return NoteRunning(*account, out);
  }
}

bool WallSampler::TryToCatch(ThreadAccount& account, const std::optional<RunCount>& count,
                             char state, Observations& out) {
  CaughtWait wait{account.id(), &account.entry, state, count};
  if (!account.is_on()) {
    account.Block(wait, out);
    return true;
  }
  if (const auto* const unwinder = std::exchange(unwinder_, nullptr)) {
    reader_.BeginRound((*unwinder)(), out);
    last_walk_ = now_;
  }
  if (!reader_.Catch(wait)) return false;
  caught_.push_back(std::move(wait));
  if (caught_.size() == kWaitsAtOnce) DescribeCaught(out);
  return true;
}

void WallSampler::DescribeCaught(Observations& out) {
  if (caught_.empty()) return;
  reader_.Describe(caught_);
  for (CaughtWait& wait : caught_) {
    ThreadAccount& account = *by_id_.at(wait.id);
    if (wait.is_lost) {
      NoteRunning(account, out);
      continue;
    }
    if (account.Block(wait, out)) {
      last_news_ = now_;
      ++changed_waits_;
    }
    account.Report(false, out);
  }
  caught_.clear();
}

void WallSampler::NoteRunning(ThreadAccount& account, Observations& out) {
  are_all_waiting_ = false;
  account.Run([&] { return process_.CountVoluntarySwitches(account.id()); }, settles_, out);
  if (account.hides_waits()) last_news_ = now_;
  account.Report(false, out);
}

// Few slots have a mark that matters here.
void WallSampler::ReadSlot(ThreadAccount& account, Observations& out) {
  using Slot = wire::ThreadSlot;
  const SharedMemory* const memory = subject_.memory.get();
  if (memory == nullptr) return;
  if (!marked_slots_) {
    marked_slots_.emplace();
    memory->layout().ForEachSlot([&](const Slot& slot) {
      if ((slot.state & (Slot::kSuspended | Slot::kHasContext)) != 0 ||
          (has_within_ && slot.depth != 0))
        (*marked_slots_)[slot.os_id] = &slot;
    });
  }
  const auto found = marked_slots_->find(account.entry.os_id);
  const Slot* const slot = found != marked_slots_->end() ? found->second : nullptr;
  const uint32_t state = slot != nullptr ? slot->state.load() : 0;
  const bool is_agent =
      account.id() != process_.pid() && wire::IsNameOfAgentThread(account.entry.os_name);
  const bool is_on = !is_agent && (state & Slot::kSuspended) == 0 &&
                     (!has_within_ || (slot != nullptr && IsWithin(*memory, *slot)));
  if (is_on != account.is_on()) account.Switch(is_on, out);
  account.context =
      slot != nullptr && (state & Slot::kHasContext) != 0 ? slot->context : wire::RequestContext{};
}

void WallSampler::Remove(Accounts::iterator account, model::Nanos end, Observations& out) {
  account->StayUntil(end, out);
  if (!account->is_waiting()) account->Run([] { return UINT64_MAX; }, true, out);
  account->Report(true, out);
  subject_.runtimes.ForgetName(account->entry);
  by_id_.erase(account->id());
  accounts_.erase(account);
}

// In a busy process a short run can hide behind the others' time, so a thread is read now and then
// in any case.
void WallSampler::ReportStillThreads(Observations& out) {
  const bool has_run = std::exchange(cpu_at_full_report_, cpu_time_) != cpu_time_;
  last_full_report_ = now_;
  for (auto next = accounts_.begin(); next != accounts_.end();) {
    const auto account = next++;
    if (has_run && now_ - account->last_read >= 3 * kReportPeriod) {
      Look(account, (account->ledger().time() + now_) / 2, out);
    }
  }
  DescribeCaught(out);
  for (ThreadAccount& account : accounts_) {
    account.StayUntil(now_, out);
    account.Report(true, out);
  }
}

}  // namespace tailfin::daemon
