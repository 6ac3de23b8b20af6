// Turns traced calls, ended or open, into the `jdk.MethodTrace` rows of one chunk.
#pragma once

#include <array>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "daemon/ingest/resolver.hpp"

namespace tailfin::daemon {

struct Call {
  model::Nanos start = 0;
  model::Nanos end = 0;
  uint32_t method = 0;
  bool is_unfinished = false;
  wire::CallDetails details = {};
  // As wire::PutValue wrote them, and not trusted: thrown returned [receiver argument*].
  std::string_view values = {};
};

class CallRows {
 public:
  CallRows(OpenChunk& chunk, Resolver& resolver) : chunk_(chunk), resolver_(resolver) {}

  void Add(const Call& call);
  // Quicker, for one that has ended and has no details.
  void AddPlain(model::Nanos start, model::Nanos end, wire::TraceId thread, uint32_t method);

 private:
  model::Column* Columns(bool has_values, bool has_context);
  model::Id Method(uint32_t number);
  uint32_t TakeString(std::string_view& values);
  model::Id Arguments(std::string_view values);

  OpenChunk& chunk_;
  Resolver& resolver_;
  std::array<model::Id, 4> types_{};
  std::vector<model::Id> methods_;  // By number.
  std::pair<wire::TraceId, model::Id> last_thread_;
  model::Id string_array_ = model::kNone;
  std::unordered_map<std::string, model::Id> arguments_;
};

}  // namespace tailfin::daemon
