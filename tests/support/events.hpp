// A recording as plain rows, which tests can compare and search.
#pragma once

#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "common/base/string_output.hpp"
#include "format/model/sink.hpp"

namespace tailfin::testing {

struct Event {
  std::string type;
  model::Nanos start = 0;
  model::Nanos duration = 0;
  uint32_t pid = 0;
  std::string thread;
  uint64_t thread_trace_id = 0;
  uint64_t os_thread_id = 0;
  std::map<std::string, std::string> fields;  // Numbers as decimal text.
  std::vector<std::string> stack;
  std::vector<int> lines;
  bool truncated = false;

  int64_t Number(const std::string& field) const { return std::stoll(fields.at(field)); }
  bool HasFrame(const std::string& pattern) const;
  bool operator==(const Event&) const = default;
};

std::ostream& operator<<(std::ostream& stream, const Event& event);

class Recording : public model::Sink {
 public:
  static Recording Load(const std::string& tfin_path);

  void BeginChunk(const model::Chunk& chunk) override { chunks.push_back(chunk); }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  std::vector<Event> OfType(const std::string& type) const;

  std::vector<model::Chunk> chunks;
  std::vector<Event> events;
  std::vector<model::Damage> damage;
  uint64_t dropped = 0;
};

// A file that exists only in memory.
File FileWith(std::string_view bytes);

}  // namespace tailfin::testing
