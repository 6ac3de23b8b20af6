#include "tools/analysis/groups.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/base/text.hpp"

namespace tailfin::analysis {

std::vector<std::string> ParseGroupKeys(const std::string& typed) {
  std::vector<std::string> keys;
  for (std::string_view rest = typed; !rest.empty(); rest = SplitAt(',', rest).second) {
    const std::string key = Lowercase(Trim(SplitAt(',', rest).first));
    if (!key.empty() && std::ranges::count(keys, key) == 0) keys.push_back(key);
  }
  if (keys.empty()) throw Error("give service, host, name, container or the key of a label");
  return keys;
}

GroupValues GroupOf(const std::vector<std::string>& keys, const model::Process& process) {
  GroupValues values;
  for (const std::string& key : keys) values.push_back(process.Attribute(key));
  return values;
}

void GroupRouter::BeginChunk(const model::Chunk& chunk) {
  const auto [entry, is_new] = sinks_.try_emplace(GroupOf(keys_, chunk.process));
  if (sinks_.size() > kMaxGroups) {
    throw Error("--group-by makes more than 2,000 groups; choose another key, or add --where",
                ExitStatus::kUsage);
  }
  if (is_new) entry->second = open_(entry->first);
  present_ = entry->second;
  if (present_ != nullptr) present_->BeginChunk(chunk);
}

void GroupRouter::Write(const model::Chunk& chunk, const model::Batch& batch) {
  if (present_ != nullptr) present_->Write(chunk, batch);
}

void GroupRouter::EndChunk(const model::Chunk& chunk) {
  if (present_ != nullptr) present_->EndChunk(chunk);
}

void GroupRouter::Finish() {
  for (size_t at = 0; at < keys_.size() && !sinks_.empty(); ++at) {
    if (std::ranges::any_of(sinks_, [&](const auto& group) { return !group.first[at].empty(); }))
      continue;
    throw Error(
        fmt::format("--group-by '{}': no process has that label; `tailfin summary` shows their "
                    "labels, and host, name, program, container and pid work too",
                    Printable(keys_[at])),
        ExitStatus::kUsage);
  }
  for (const auto& [values, sink] : sinks_) {
    if (sink != nullptr) sink->Finish();
  }
}

}  // namespace tailfin::analysis
