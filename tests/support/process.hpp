// Real child processes for tests and benchmarks.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/base/file.hpp"

namespace tailfin::testing {

using Words = std::vector<std::string>;

Words operator+(Words left, const Words& right);

struct Outcome {
  int status = 0;  // As a shell gives it: 128+N for a signal.
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// A process with a pipe on its standard input and output. It is killed at the end of the scope,
// and also if the test itself dies. A wait that lasts minutes throws instead of hanging.
class Child {
 public:
  // `environment` has NAME=value words, which are added to the test's own.
  explicit Child(const Words& command, const Words& environment = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  std::string pid_text() const { return std::to_string(pid_); }

  void WriteLine(const std::string& line);
  // Throws, with the child's standard error, if its output ends first.
  std::string ReadLine();
  // Sends a line and gives the answer.
  std::string Ask(const std::string& line);
  void Signal(int signal) const;
  // Returns once every thread has stopped.
  void Stop() const;

  // Closes its input and collects the rest of its output.
  Outcome Finish();
  Outcome Kill();

 private:
  bool ReadMore();
  std::string Errors() const;

  pid_t pid_ = -1;
  Descriptor input_, output_, errors_;
  std::string unread_;
};

Outcome RunCommand(const Words& command, const Words& environment = {});

// Polls until `condition` holds. Throws after a minute, naming `what`.
void WaitUntil(const std::string& what, const std::function<bool()>& condition);

}  // namespace tailfin::testing
