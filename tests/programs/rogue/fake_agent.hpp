// An agent's side of the shared memory and the link, with nothing to keep it to the rules.
#pragma once

#include <string>
#include <vector>

#include "common/base/file.hpp"
#include "format/wire/mapping.hpp"

namespace tailfin::testing {

template <class T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Closed if the daemon does not take it at once.
Descriptor ConnectToDaemon(const std::string& home, const char* socket_name);

std::string DefinitionRecord(wire::Artifact kind, wire::TraceId id,
                             const std::vector<uint64_t>& numbers,
                             const std::vector<std::string>& texts);
std::string Record(uint32_t what, const std::vector<uint64_t>& words, std::string_view bytes = "");

class FakeAgent {
 public:
  explicit FakeAgent(size_t pool_size = wire::kMinPoolSize);
  FakeAgent(const FakeAgent&) = delete;
  FakeAgent& operator=(const FakeAgent&) = delete;
  ~FakeAgent();

  bool Hello(const Descriptor& socket, std::string_view status = "--cpu off") const;
  // As one closed block of thread 1, cut to fit a span. False if no span is free.
  bool Publish(std::string_view records);

  const Descriptor& file() const { return file_; }
  const wire::Mapping& layout() const { return layout_; }

 private:
  Descriptor file_;
  wire::Mapping layout_;
  uint32_t sequence_ = 0;
};

}  // namespace tailfin::testing
