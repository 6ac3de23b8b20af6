#pragma once

#include <string>
#include <string_view>

#include "common/base/file.hpp"

namespace tailfin {

// Where a writer puts its bytes.
class Output {
 public:
  virtual ~Output() = default;
  virtual void Write(std::string_view bytes) = 0;
};

// Standard output, through its stdio buffer.
class StandardOutput final : public Output {
 public:
  void Write(std::string_view bytes) override;
};

// A buffered file that appears under its name only when it is complete. Until Commit, an existing
// file of that name is untouched, and nothing is left behind.
class OutputFile final : public Output {
 public:
  // Fails at once if `path` cannot be written, so call it before long work.
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile() override;

  void Write(std::string_view bytes) override;
  void Commit();

  uint64_t size() const { return size_; }

 private:
  File OpenDraft(const std::string& path);

  std::string target_;  // The path with symbolic links followed.
  std::string draft_path_;
  bool draft_has_name_ = false;
  File draft_;
  std::string buffer_;
  uint64_t size_ = 0;
};

}  // namespace tailfin
