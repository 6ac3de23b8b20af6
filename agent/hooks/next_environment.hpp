// What a program that the host starts must find in its environment.
//
// The loader prints an error for a preloaded library that it cannot open, and the library itself
// may be too much for a sandbox, a limit or an older glibc. It is then taken out of LD_PRELOAD.
// None of this allocates, since the caller may be a vfork child.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace tailfin::agent {

struct NextProgram {
  const char* name = nullptr;  // Null if it is not known.
  bool is_searched_for = false;
};

// A change of one variable.
class EnvironmentEdit {
 public:
  EnvironmentEdit(NextProgram program, char* const* environment);
  EnvironmentEdit(const EnvironmentEdit&) = delete;
  EnvironmentEdit& operator=(const EnvironmentEdit&) = delete;

  bool is_needed() const { return !head_.empty(); }
  size_t index() const { return index_; }
  size_t size() const { return head_.size() + tail_.size() + 1; }
  // Writes size() bytes: the variable's new text.
  char* Write(char* text) const;

 private:
  void TakeOut(std::string_view variable, size_t name_at);

  size_t index_ = 0;
  std::string_view head_, tail_;
  std::array<char, 48> option_{};
};

}  // namespace tailfin::agent
