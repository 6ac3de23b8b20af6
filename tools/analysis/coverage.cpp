#include "tools/analysis/coverage.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/base/text.hpp"
#include "common/settings/settings.hpp"

namespace tailfin::analysis {
namespace {

struct Cause {
  std::string_view text;
  bool root_helps;
  bool short_interval_helps;
  std::string_view other_remedy = {};
};

// In the order of model::CpuSampler.
constexpr std::array<Cause, model::kCpuSamplerNames.size()> kWhyNotSampled{
    {{"Processes that end within one sampling interval seldom get a sample", false, true},
     {"A thread's clock takes no sample of the thread's last interval, so short threads and "
      "processes get none",
      true, true},
     {"The agent's timers miss the start of a program, and threads that end within milliseconds",
      false, false,
      "give each process more work, or use --outside where the daemon may sample the kernel"},
     {"Perf events are denied, and no agent could sample", false, false,
      "allow perf_event_open in kernel.perf_event_paranoid (2 or less) and seccomp"},
     {"The time was used while no daemon ran, or before the daemon had heard of the process", true,
      false, "start the daemon first and keep it running"},
     {"Programs ended before they could be recorded, their events were lost, or the time went to "
      "ending them",
      true, false}}};
constexpr std::string_view kWhyInKernel =
    "Without privilege, perf events take no sample in the kernel; record as root, or let the agent "
    "sample by starting the program with `tailfin run`.";

// A damaged file must not make a sum overflow.
void AddCpuTime(model::Nanos& sum, uint64_t cell) {
  constexpr model::Nanos kMost = INT64_MAX / 4;
  sum = std::min(sum + std::clamp<model::Nanos>(static_cast<model::Nanos>(cell), 0, kMost), kMost);
}

void AddCpuCounts(const model::EventType& type, const model::EventTable& table,
                  const model::Strings& strings, CpuCoverage& cpu) {
  const auto counted = type.FindField("cpuTime"), not_sampled = type.FindField("notSampled"),
             excluded = type.FindField("excluded"), sampler = type.FindField("sampler");
  if (!counted || !not_sampled || !excluded || !sampler ||
      type.fields[*sampler].kind != model::FieldKind::kString) {
    return;
  }
  const auto& names = model::kCpuSamplerNames;
  for (size_t row = 0; row < table.rows(); ++row) {
    cpu.is_known = true;
    AddCpuTime(cpu.counted, table.field(*counted, row));
    AddCpuTime(cpu.excluded, table.field(*excluded, row));
    const auto* const name = std::ranges::find(names, strings[table.field(*sampler, row)]);
    if (name == names.end()) continue;
    cpu.has_processor_clock |=
        name - names.begin() == static_cast<int>(model::CpuSampler::kProcessorClock);
    AddCpuTime(cpu.not_sampled_by_sampler[name - names.begin()], table.field(*not_sampled, row));
  }
}

void AddCpuSamples(const model::EventType& type, const model::EventTable& table,
                   const model::Constants& constants, CpuCoverage& cpu) {
  const auto weight = type.FindField("cpuTime");
  for (size_t row = 0; weight && row < table.rows(); ++row) {
    const uint64_t time = table.field(*weight, row);
    AddCpuTime(cpu.total, time);
    const auto& frames = constants.stacks[table.stack(row)].frames;
    if (frames.size() > 1) continue;
    const std::string_view name = frames.empty()
                                      ? model::kNotSampledFrame
                                      : constants.methods[constants.frames[frames[0]].method].name;
    if (name == model::kNotSampledFrame) AddCpuTime(cpu.not_sampled, time);
    if (name == model::kKernelFrame) AddCpuTime(cpu.in_kernel, time);
  }
}

}  // namespace

void CpuCoverage::Add(const CpuCoverage& other) {
  is_known |= other.is_known;
  has_processor_clock |= other.has_processor_clock;
  has_short_interval |= other.has_short_interval;
  for (const auto sum : {&CpuCoverage::counted, &CpuCoverage::excluded, &CpuCoverage::total,
                         &CpuCoverage::not_sampled, &CpuCoverage::in_kernel}) {
    AddCpuTime(this->*sum, other.*sum);
  }
  for (size_t index = 0; index < not_sampled_by_sampler.size(); ++index) {
    AddCpuTime(not_sampled_by_sampler[index], other.not_sampled_by_sampler[index]);
  }
}

double CpuCoverage::Share() const {
  if (total == 0) return 1;
  return std::max(1 - static_cast<double>(without_stack()) / static_cast<double>(total), 0.0);
}

// It is rounded down, so that 100% means all.
std::string CpuCoverage::Describe() const {
  return fmt::format("{:g}% of {}", std::floor(Share() * 1000) / 10, model::FormatDuration(total));
}

std::string CpuCoverage::Explain() const {
  if (in_kernel > not_sampled) return std::string(kWhyInKernel);
  if (!is_known) return "The recording does not say why.";
  const auto& times = not_sampled_by_sampler;
  const Cause& cause = kWhyNotSampled[std::ranges::max_element(times) - times.begin()];
  std::vector<std::string_view> remedies;
  if (!cause.other_remedy.empty()) remedies.push_back(cause.other_remedy);
  if (cause.root_helps && !has_processor_clock) remedies.emplace_back("record as root");
  if (cause.short_interval_helps && !has_short_interval)
    remedies.emplace_back("record with --cpu 1ms");
  if (remedies.empty()) remedies.emplace_back("give each process more work");
  return fmt::format("{}; {}.", cause.text, fmt::join(remedies, ", or "));
}

bool Coverage::Reads(const model::EventType& type) {
  return type.name == model::CpuCountType().name ||
         (type.name == model::CpuSampleType().name && type.FindField("cpuTime"));
}

void Coverage::Write(const model::Chunk& chunk, const model::Batch& batch) {
  const model::Process& process = chunk.process;
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    if (table.rows() == 0 || !Reads(type)) continue;
    const Key key{process.host, process.pid, process.stream};
    const auto [entry, is_new] = processes_.try_emplace(key, Entry{process});
    CpuCoverage& cpu = entry->second.cpu;
    if (is_new) {
      settings::Settings recorded;
      settings::ApplyOptions(process.settings, recorded);
      cpu.has_short_interval = recorded.cpu_interval <= model::kMillisecond;
    }
    type.name == model::CpuCountType().name ? AddCpuCounts(type, table, batch.strings, cpu)
                                            : AddCpuSamples(type, table, chunk.constants, cpu);
  }
}

CpuCoverage Coverage::Of(const model::Process& process) const {
  const auto found = processes_.find({process.host, process.pid, process.stream});
  return found != processes_.end() ? found->second.cpu : CpuCoverage();
}

CpuCoverage Coverage::All() const {
  CpuCoverage all;
  for (const auto& [key, entry] : processes_) all.Add(entry.cpu);
  return all;
}

CpuCoverage Coverage::OfLowProcesses() const {
  CpuCoverage low;
  for (const auto& [key, entry] : processes_) {
    if (entry.cpu.IsLow()) low.Add(entry.cpu);
  }
  return low;
}

std::string Coverage::Warning() const {
  if (const CpuCoverage all = All(); all.IsLow()) {
    return fmt::format("Coverage is low: only {} of CPU time has a stack. {}", all.Describe(),
                       all.Explain());
  }
  const auto missing = [](const auto& item) {
    const CpuCoverage& cpu = item.second.cpu;
    return cpu.IsLow() ? cpu.without_stack() : 0;
  };
  const auto worst = std::ranges::max_element(processes_, {}, missing);
  if (worst == processes_.end() || missing(*worst) == 0) return "";
  const auto& [process, cpu] = worst->second;
  return fmt::format("Coverage is low in process {} {}: only {} of CPU time has a stack. {}",
                     process.pid, Printable(process.name), cpu.Describe(), cpu.Explain());
}

}  // namespace tailfin::analysis
