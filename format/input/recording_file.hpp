// A recording in any format that Tailfin reads, told by its content and not by its name.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin {

// Recordings shrink about five times under gzip, and the most regular ones some fifty times.
inline constexpr uint64_t kMaxGzipRatio = 250;
inline constexpr uint64_t kGzipAllowance = 16 << 20;

class NotARecording : public Error {
 public:
  using Error::Error;
};

class RecordingFile {
 public:
  // "-" is standard input. A pipe or a gzip file is first copied into a temporary file.
  explicit RecordingFile(const std::string& path);

  // What ReadOptions::on_progress counts up to.
  uint64_t size() const { return size_; }

  // The offsets, in order, at which recordings that repeat each other may have been joined.
  std::vector<uint64_t> FindSeams() const;

  // Does not call Finish.
  void Read(const model::ReadOptions& options, model::Sink& sink,
            const tfin::OnCost& on_cost = {}) const;

 private:
  enum class Format { kTfin, kJfr };

  void Unpack();
  // Throws NotARecording.
  Format Recognize() const;

  std::string name_;
  File file_;
  uint64_t size_ = 0;
  std::optional<model::Damage> packing_damage_;
};

}  // namespace tailfin
