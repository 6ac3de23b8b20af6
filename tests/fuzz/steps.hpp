// The input of the daemon's fuzzers: steps, each a letter, a 16-bit size and that many bytes.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tailfin::testing {

struct Step {
  char letter;
  std::string bytes;
};

inline std::vector<Step> ParseSteps(const uint8_t* data, size_t size) {
  constexpr size_t kMaxSteps = 32;
  std::vector<Step> steps;
  for (size_t at = 0; at + 3 <= size && steps.size() < kMaxSteps;) {
    const size_t length = std::min<size_t>(data[at + 1] | data[at + 2] << 8, size - at - 3);
    steps.push_back({static_cast<char>(data[at]), {data + at + 3, data + at + 3 + length}});
    at += 3 + length;
  }
  return steps;
}

inline std::string FormatSteps(const std::vector<Step>& steps) {
  std::string text;
  for (const auto& [letter, bytes] : steps) {
    text += {letter, static_cast<char>(bytes.size()), static_cast<char>(bytes.size() >> 8)};
    text += bytes;
  }
  return text;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    if (mkdtemp(path_.data()) == nullptr) abort();
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "tailfin-fuzz-XXXXXX";
};

}  // namespace tailfin::testing
