#include "tests/scenario/analysis/builder.hpp"

#include "format/model/loss.hpp"
#include "format/model/thread_time.hpp"
#include "format/tfin/writer.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {

using model::FieldKind;
using model::Id;

Builder::Builder(uint32_t pid, const std::string& name) {
  chunk_.process = {pid, name, "host", pid};
  On("main");
}

Builder& Builder::On(const std::string& thread) {
  Id& id = threads_[thread];
  if (id == model::kNone) id = chunk_.constants.threads.Add({0, 100 + threads_.size(), thread});
  thread_ = id;
  return *this;
}

// A method and its one frame have the same id.
Id Builder::Method(const std::string& name) {
  Id& id = methods_[name];
  if (id != model::kNone) return id;
  const size_t dot = name.rfind('.');
  const Id holder = dot == std::string::npos
                        ? model::kNone
                        : chunk_.constants.classes.Add({0, name.substr(0, dot)});
  id = chunk_.constants.methods.Add({0, name.substr(dot + 1), holder});
  return chunk_.constants.frames.Add({id, 7});
}

Id Builder::Stack(const Words& frames, bool truncated) {
  model::Stack stack{{}, truncated};
  for (auto name = frames.rbegin(); name != frames.rend(); ++name)
    stack.frames.push_back(Method(*name));
  return frames.empty() ? model::kNone : chunk_.constants.stacks.Add(std::move(stack));
}

model::EventTable& Builder::Table(const model::EventType& type) {
  Id& id = types_[type.name];
  if (id == model::kNone) id = chunk_.constants.types.Add(type);
  if (batches_.back().rows() >= 50'000) batches_.emplace_back();
  for (model::EventTable& table : batches_.back().tables) {
    if (table.type == id) return table;
  }
  return batches_.back().tables.emplace_back(id, type.fields.size());
}

Builder& Builder::Cpu(Id stack, int samples, model::Nanos weight) {
  static const model::EventType type{"jdk.ExecutionSample",
                                     "",
                                     false,
                                     true,
                                     "sampledThread",
                                     {{"cpuTime", FieldKind::kLong, model::Unit::kNanoseconds}}};
  while (samples-- > 0)
    Table(type).AddRow({Advance(), 0, thread_, stack, static_cast<uint64_t>(weight)});
  return *this;
}

Builder& Builder::Call(const std::string& method, model::Nanos duration) {
  static const model::EventType type{
      "jdk.MethodTrace", "", true, true, "eventThread", {{"method", FieldKind::kMethod}}};
  Table(type).AddRow({Advance(), static_cast<uint64_t>(duration), thread_, 0, Method(method)});
  return *this;
}

Builder& Builder::Event(const std::string& type_name,
                        const std::vector<std::pair<std::string, Value>>& fields,
                        const Words& frames) {
  model::EventType type{type_name, "", false, !frames.empty(), "eventThread"};
  for (const auto& [name, value] : fields) {
    type.fields.push_back({name, value.index() == 0 ? FieldKind::kLong : FieldKind::kString});
  }
  model::EventTable& table = Table(type);
  std::vector<uint64_t> cells{Advance(), 0, thread_, Stack(frames)};
  for (const auto& [name, value] : fields) {
    cells.push_back(value.index() == 0 ? std::get<0>(value)
                                       : batches_.back().strings.Add(std::get<1>(value)));
  }
  for (size_t index = 0; index < cells.size(); ++index)
    table.columns[index].push_back(cells[index]);
  return *this;
}

Builder& Builder::Wait(const Words& frames, model::Nanos duration, const std::string& reason,
                       const std::string& owner) {
  model::EventTable& table = Table(model::WallSampleType());
  model::Strings& strings = batches_.back().strings;
  const auto length = static_cast<uint64_t>(duration);
  table.AddRow({static_cast<uint64_t>(now_), length, thread_, Stack(frames),
                strings.Add("STATE_SLEEPING"), length, strings.Add(reason),
                owner.empty() ? 0 : strings.Add("a.Ledger@1"),
                owner.empty() ? 0 : strings.Add(owner), 0});
  return *this;
}

Builder& Builder::Runnable(const Words& frames, model::Nanos duration) {
  const auto length = static_cast<uint64_t>(duration);
  Table(model::RunnableSampleType())
      .AddRow({static_cast<uint64_t>(now_), length, thread_, Stack(frames), length});
  return *this;
}

Builder& Builder::Pause(model::Nanos duration) {
  static const model::EventType type{"jdk.GCPhasePause",
                                     "",
                                     true,
                                     false,
                                     "eventThread",
                                     {{"gcId", FieldKind::kLong}, {"name", FieldKind::kString}}};
  model::EventTable& table = Table(type);
  table.AddRow({static_cast<uint64_t>(now_), static_cast<uint64_t>(duration), thread_, 0,
                static_cast<uint64_t>(now_), batches_.back().strings.Add("Pause Full")});
  return *this;
}

Builder& Builder::Allocate(const Words& frames, const std::string& class_name, int64_t bytes) {
  static const model::EventType type{
      "jdk.ObjectAllocationSample",
      "",
      false,
      true,
      "eventThread",
      {{"objectClass", FieldKind::kClass}, {"weight", FieldKind::kLong, model::Unit::kBytes}}};
  Table(type).AddRow({Advance(), 0, thread_, Stack(frames),
                      chunk_.constants.classes.Add({0, class_name}), static_cast<uint64_t>(bytes)});
  return *this;
}

Builder& Builder::At(model::Nanos time) {
  now_ = kBegin + time;
  return *this;
}

Builder& Builder::Lose(uint64_t events, const std::string& cause) {
  model::EventTable& table = Table(model::LossType());
  model::AddLoss({{now_, now_ + step}, cause, events}, table, batches_.back().strings);
  return *this;
}

std::string Builder::Save(const std::string& path) {
  StringOutput output;
  const auto writer = tfin::MakeWriter(output);
  for (const model::Batch& batch : batches_) chunk_.range.Extend(batch.Range());
  writer->BeginChunk(chunk_);
  for (const model::Batch& batch : batches_) writer->Write(chunk_, batch);
  writer->EndChunk(chunk_);
  writer->Finish();
  File::Open(path, O_WRONLY | O_CREAT | O_APPEND).Write(output.bytes);
  return path;
}

Words AwkwardNames() {
  return {"say \"hi\" 'there'; drop--",
          "two\nlines",
          "</script><img src=x onerror='ran=1'><!--<script>",
          "=1+1",
          std::string("a\0b", 3),
          "🔥",
          "bad\xff",
          std::string(65536, 'x'),
          "a|b `c` [d](e) ]]> & \xef\xbf\xbf \x1b[2J",
          "__proto__"};
}

Id DeepStack(Builder& builder, size_t depth) {
  constexpr size_t kDeepest = 2048;
  Words frames(std::min(depth, kDeepest), "recurse");
  if (depth <= kDeepest) frames.front() = "main";
  frames.back() = "leaf";
  return builder.Stack(frames, depth > kDeepest);
}

}  // namespace tailfin::testing
