#pragma once

#include <memory>
#include <string>

#include "common/base/command_line/command_line.hpp"

namespace tailfin::cli {

class Verb {
 public:
  virtual ~Verb() = default;
  virtual void Declare(Options options) = 0;
  // Gives the exit status, or throws an Error.
  virtual int Run() = 0;
};

// Help lists the verbs by group, and by rank within it.
enum class Group { kRecording, kReading, kDaemon };

struct VerbInfo {
  const char* name;
  Group group;
  int rank;
  const char* summary;
};

void AddVerb(const VerbInfo& info, std::unique_ptr<Verb> verb);

// Each file in verbs/ ends with one of these.
template <class V>
struct Registration {
  explicit Registration(const VerbInfo& info) noexcept { AddVerb(info, std::make_unique<V>()); }
};

// A line on standard error, for what is not a result.
void Tell(const std::string& message);

}  // namespace tailfin::cli
