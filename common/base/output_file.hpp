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

// Throws if this or any earlier write to standard output has failed.
void FlushStandardOutput();

// "-", or the device of that meaning.
bool NamesStandardOutput(std::string_view path);

// A buffered file that appears under its name only when it is complete. Until Commit, an existing
// file of that name is untouched, and nothing is left behind. Standard output, a pipe and a device
// get the bytes as they come.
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
  // For messages.
  const std::string& name() const { return draft_.path(); }
  bool is_terminal() const { return isatty(draft_.fd()) != 0; }

 private:
  File OpenDraft(const std::string& path);

  std::string target_;  // The path with symbolic links followed.
  std::string draft_path_;
  bool draft_has_name_ = false;
  bool is_stream_ = false;
  File draft_;
  std::string buffer_;
  uint64_t size_ = 0;
};

}  // namespace tailfin
