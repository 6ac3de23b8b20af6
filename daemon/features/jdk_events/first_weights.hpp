// JFR weighs an allocation sample by what its thread has allocated since the one before. So a
// thread's first sample weighs all that it ever allocated, also before the recording. JFR notes
// that amount for each thread as the recording starts, and this takes it off.
#pragma once

#include <map>
#include <optional>

#include "format/model/batch.hpp"

namespace tailfin::daemon {

class FirstWeights {
 public:
  void Correct(const model::Constants& constants, model::Batch& batch);

 private:
  struct Baseline {
    int64_t bytes;
    bool may_carry;  // Whether it can be the carrier of virtual threads.
  };

  void NoteBaselines(const model::Constants& constants, const model::EventTable& table);
  void CorrectSamples(const model::Constants& constants, model::EventTable& table);
  std::optional<int64_t> TakeBaseline(const model::Thread& thread, int64_t weight);

  std::optional<model::Nanos> noted_at_;
  std::map<uint64_t, Baseline> baselines_;  // By Java id, until the thread's first sample.
};

}  // namespace tailfin::daemon
