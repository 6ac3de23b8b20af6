// Coverage: the share of the CPU time that the kernel has counted which lies under true stacks.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "format/model/cpu_count.hpp"
#include "format/model/sink.hpp"

namespace tailfin::analysis {

inline constexpr double kLowCoverage = 0.9;
// Every program starts and ends without a sample, which says nothing about the rest of it.
inline constexpr model::Nanos kNegligibleCpuTime = 50 * model::kMillisecond;

// `without_stack` is the part of `total` under model::kNotSampledFrame and model::kKernelFrame.
inline bool IsCoverageLow(model::Nanos total, model::Nanos without_stack) {
  return without_stack > kNegligibleCpuTime &&
         static_cast<double>(without_stack) > (1 - kLowCoverage) * static_cast<double>(total);
}

// Of one program of one process, or of several together.
struct CpuCoverage {
  bool is_known = false;  // It has a count of the kernel's, which other recorders' files lack.
  model::Nanos counted = 0;
  model::Nanos excluded = 0;  // The part of the count that the settings have left out.
  model::Nanos total = 0;     // The weights of all samples. The next two are parts of it.
  model::Nanos not_sampled = 0;
  model::Nanos in_kernel = 0;
  std::array<model::Nanos, model::kCpuSamplerNames.size()> not_sampled_by_sampler = {};
  // What could not be improved on.
  bool has_processor_clock = false;
  bool has_short_interval = false;

  void Add(const CpuCoverage& other);
  // From 0 to 1. It is 1 if no CPU time was used.
  double Share() const;
  model::Nanos without_stack() const { return not_sampled + in_kernel; }
  // It can be so even if it is unknown, since a conversion may have left the counts out.
  bool IsLow() const { return IsCoverageLow(total, without_stack()); }
  // As in "97.5% of 2.0 s".
  std::string Describe() const;
  // The main cause of the time without a stack, and the next step.
  std::string Explain() const;
};

class Coverage final : public model::Sink {
 public:
  // Whether events of this type matter here.
  static bool Reads(const model::EventType& type);

  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  struct Entry {
    model::Process process;
    CpuCoverage cpu = {};
  };
  using Key = std::tuple<std::string, uint32_t, uint64_t>;  // The host, the pid and the stream.
  const std::map<Key, Entry>& processes() const { return processes_; }
  CpuCoverage Of(const model::Process& process) const;
  CpuCoverage All() const;
  CpuCoverage OfLowProcesses() const;
  // A sentence with the cause and the next step; empty unless some coverage is low.
  std::string Warning() const;

 private:
  std::map<Key, Entry> processes_;
};

}  // namespace tailfin::analysis
