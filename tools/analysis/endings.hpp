// How each process of a recording has ended.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

struct Ending {
  model::Nanos time = 0;          // 0 if the recording does not have the end.
  std::optional<int64_t> status;  // Of an exit.
  std::string signal;             // Such as "SIGSEGV".
  std::string message;            // Of an abort.
  bool is_crash = false;          // The signal was a fault of its own, and has a stack.
  bool is_killed_for_memory = false;
  model::Nanos exhausted_at = 0;  // Its last OutOfMemoryError.

  bool has_run_out_of_memory() const;
  // "killed by SIGABRT: uncaught std::bad_alloc"; empty for an exit with the status 0.
  std::string Describe() const;
};

class Endings final : public model::Sink {
 public:
  static bool Reads(const model::EventType& type);
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  Ending Of(const model::Process& process) const;

 private:
  std::map<std::tuple<std::string, uint32_t, uint64_t>, Ending> by_stream_;
};

}  // namespace tailfin::analysis
