// Recordings whose every figure is known.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "format/model/sink.hpp"
#include "tests/support/process.hpp"

namespace tailfin::testing {

inline constexpr model::Nanos kBegin = 1'767'323'045 * model::kSecond;

// One chunk. Events follow each other by `step`, on the thread last chosen.
class Builder {
 public:
  using Value = std::variant<int64_t, std::string>;

  explicit Builder(uint32_t pid = 41, const std::string& name = "shop");

  Builder& On(const std::string& thread);
  // Root first. A name with a dot is a Java method.
  model::Id Stack(const Words& frames, bool truncated = false);

  Builder& Cpu(model::Id stack, int samples = 1, model::Nanos weight = 10 * model::kMillisecond);
  Builder& Cpu(const Words& frames, int samples = 1) { return Cpu(Stack(frames), samples); }
  Builder& Call(const std::string& method, model::Nanos duration);
  Builder& Event(const std::string& type, const std::vector<std::pair<std::string, Value>>& fields,
                 const Words& frames = {});
  // These three last from the present time on, which they do not move.
  Builder& Wait(const Words& frames, model::Nanos duration, const std::string& reason,
                const std::string& owner = "");
  Builder& Runnable(const Words& frames, model::Nanos duration);
  Builder& Pause(model::Nanos duration);
  Builder& Allocate(const Words& frames, const std::string& class_name, int64_t bytes);
  // Sets the present time, from kBegin on.
  Builder& At(model::Nanos time);
  Builder& Lose(uint64_t events, const std::string& cause);

  // Appends to the file, and gives its path.
  std::string Save(const std::string& path);

  model::Nanos step = 10 * model::kMillisecond;

 private:
  model::Id Method(const std::string& name);
  model::EventTable& Table(const model::EventType& type);
  uint64_t Advance() { return now_ += step; }

  model::Chunk chunk_;
  std::vector<model::Batch> batches_{1};
  std::map<std::string, model::Id> threads_, methods_, types_;
  model::Id thread_ = model::kNone;
  model::Nanos now_ = kBegin;
};

// Names that would be markup, code or a broken file wherever they were not treated as text.
Words AwkwardNames();

// A stack that is `depth` frames deep in the program: "main", "recurse"…, "leaf". As the agent
// does, it keeps the 2,048 nearest the leaf.
model::Id DeepStack(Builder& builder, size_t depth);

}  // namespace tailfin::testing
