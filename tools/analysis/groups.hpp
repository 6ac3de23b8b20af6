// Divides a recording among groups of processes, by their labels, hosts or names.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

// A value for each key; empty where a process has none.
using GroupValues = std::vector<std::string>;

inline constexpr size_t kMaxGroups = 2000;

// "service, Host" gives two keys. Throws what to type instead.
std::vector<std::string> ParseGroupKeys(const std::string& typed);
GroupValues GroupOf(const std::vector<std::string>& keys, const model::Process& process);

class GroupRouter final : public model::Sink {
 public:
  // `open` is called once for each group. It may give null to leave that out.
  GroupRouter(std::vector<std::string> keys, std::function<model::Sink*(const GroupValues&)> open)
      : keys_(std::move(keys)), open_(std::move(open)) {}

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;
  // Throws if no process has had a value for one of the keys.
  void Finish() override;

 private:
  const std::vector<std::string> keys_;
  const std::function<model::Sink*(const GroupValues&)> open_;
  std::map<GroupValues, model::Sink*> sinks_;
  model::Sink* present_ = nullptr;
};

}  // namespace tailfin::analysis
