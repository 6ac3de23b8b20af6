#include "tests/unit/formats/samples.hpp"

#include <bit>

#include "format/model/loss.hpp"

namespace tailfin::testing {
namespace {

using model::FieldKind;
using model::Id;
using model::kMillisecond;
using model::Unit;

constexpr uint64_t kStart = kSampleStart;

void FeedChunk(model::Chunk& chunk, const model::Batch& batch, model::Sink& sink) {
  chunk.range = batch.Range();
  sink.BeginChunk(chunk);
  sink.Write(chunk, batch);
  sink.EndChunk(chunk);
}

model::EventType CpuSampleType() {
  return {"jdk.ExecutionSample",
          "Method Profiling Sample",
          false,
          true,
          "sampledThread",
          {{"state", FieldKind::kString}, {"cpuTime", FieldKind::kLong, Unit::kNanoseconds}}};
}

uint64_t Signed(int64_t value) { return static_cast<uint64_t>(value); }
uint64_t Real(double value) { return std::bit_cast<uint64_t>(value); }

void FeedProcess(uint32_t pid, const std::string& hot_method, model::Sink& sink) {
  model::Chunk chunk{.process = {pid, "app", "box", pid * 100}, .constants = {}};
  model::Constants& c = chunk.constants;
  const Id main = c.threads.Add({1, pid, "java", 1, "main"});
  const Id collector = c.threads.Add({2, pid + 1, "GC Thread#0"});
  const Id loader =
      c.class_loaders.Add({1, "app", "jdk.internal.loader.ClassLoaders$AppClassLoader"});
  const Id package = c.packages.Add({1, "com.acme", c.modules.Add({1, "acme", loader})});
  const Id service = c.classes.Add({1, "com.acme.Svc", loader, package, 1});
  const Id hot = c.methods.Add({1, hot_method, service, "(ILjava/lang/String;)V", 1});
  const Id root = c.frames.Add(
      {c.methods.Add({2, "main", service, "()V", 9}), 7, 3, model::FrameKind::kInterpreted});
  const Id java = c.stacks.Add({{c.frames.Add({hot, 12, 5, model::FrameKind::kInlined}), root}});
  const Id library = c.native_modules.Add({1, "/lib/libjvm.so", "c0ffee"});
  const Id evacuate = c.methods.Add({.name = "G1::evacuate", .native_module = library});
  const Id native =
      c.stacks.Add({{c.frames.Add({evacuate, -1, -1, model::FrameKind::kVm, library, 0x1234})}});

  model::Batch batch;
  const auto table = [&](const model::EventType& type) -> model::EventTable& {
    return batch.tables.emplace_back(c.types.Add(type), type.fields.size());
  };
  model::EventTable& samples = table(CpuSampleType());
  const uint64_t runnable = batch.strings.Add("STATE_RUNNABLE");
  uint64_t time = kStart;
  for (const Id stack : {java, java, java, native, model::kNone, c.stacks.Add({})}) {
    samples.AddRow(
        {time, 0, stack == native ? collector : main, stack, runnable, 10 * kMillisecond});
    time += 10 * kMillisecond;
  }
  table({"app.Everything",
         "",
         false,
         false,
         "eventThread",
         {{"flag", FieldKind::kBool},
          {"tiny", FieldKind::kByte},
          {"small", FieldKind::kShort},
          {"letter", FieldKind::kChar},
          {"count", FieldKind::kInt},
          {"id"},
          {"size", FieldKind::kLong, Unit::kBytes, true},
          {"load", FieldKind::kFloat, Unit::kFraction},
          {"ratio", FieldKind::kDouble},
          {"path", FieldKind::kString},
          {"missing", FieldKind::kString},
          {"duration", FieldKind::kLong, Unit::kNanoseconds},
          {"since", FieldKind::kLong, Unit::kTimestamp},
          {"owner", FieldKind::kThread},
          {"class", FieldKind::kClass}}})
      .AddRow({kStart + 1, 0, main, 0, 1, Signed(-8), Signed(-16), U'é', Signed(-32),
               Signed(INT64_MIN + 1), UINT64_MAX, Real(0.25), Real(-1.5e100),
               batch.strings.Add("/index"), 0, 1500, kStart - 5, collector, service});
  model::EventTable& calls =
      table({"jdk.MethodTrace", "", true, false, "eventThread", {{"method", FieldKind::kMethod}}});
  calls.AddRow({kStart + 200, 100, main, 0, hot});
  calls.AddRow({kStart + 100, 400, main, 0, hot});
  calls.AddRow({kStart + 450, 400, main, 0, hot});
  table({"tailfin.ProcessUsage", "", false, false, "", {{"rss", FieldKind::kLong, Unit::kBytes}}})
      .AddRow({kStart + 2, 0, 0, 0, 1 << 20});
  model::AddLoss({{kSampleStart + 3, kSampleStart + 9}, "buffer full", 4}, table(model::LossType()),
                 batch.strings);
  FeedChunk(chunk, batch, sink);
}

}  // namespace

void FeedProfile(model::Sink& sink) {
  FeedProcess(41, "handle", sink);
  FeedProcess(51, "parse", sink);
}

void FeedDeepStacks(model::Sink& sink) {
  model::Chunk chunk{.process = {41, "app"}, .constants = {}};
  model::Constants& c = chunk.constants;
  const Id holder = c.classes.Add({.name = "Deep"});
  const Id frame = c.frames.Add({c.methods.Add({0, "recurse", holder, "(I)V"}), 3});
  const Id thread = c.threads.Add({1, 41, "java", 1, "main"});
  model::Batch batch;
  model::EventTable& samples = batch.tables.emplace_back(c.types.Add(CpuSampleType()), 2);
  for (const size_t depth : {63, 65, 2048, 10'000}) {
    const Id stack =
        c.stacks.Add({std::vector<Id>(std::min<size_t>(depth, 2048), frame), depth > 2048});
    samples.AddRow({kStart + depth, 0, thread, stack, batch.strings.Add("STATE_RUNNABLE"), 1});
  }
  FeedChunk(chunk, batch, sink);
}

const std::vector<std::string>& AwkwardTexts() {
  static const std::vector<std::string> texts{"say \"hi\", 'you' \\",
                                              "a;b c 7",
                                              "two\r\nlines",
                                              "</script><b>",
                                              "=1+2",
                                              "@SUM(A1)",
                                              "-2+3",
                                              std::string("nul\0byte", 8),
                                              "\x1b[31mred",
                                              "fish 🐟",
                                              "bad \xff\xfe bytes",
                                              std::string(64 << 10, 'x')};
  return texts;
}

void FeedAwkwardNames(model::Sink& sink) {
  model::Chunk chunk{.process = {41, AwkwardTexts()[0]}, .constants = {}};
  model::Constants& c = chunk.constants;
  model::Batch batch;
  for (const std::string& text : AwkwardTexts()) {
    const uint64_t number = batch.tables.size() + 1;
    const Id type =
        c.types.Add({text, "", true, true, "eventThread", {{text, FieldKind::kString}}});
    const Id stack = c.stacks.Add({{c.frames.Add({c.methods.Add({.name = text})})}});
    batch.tables.emplace_back(type, 1).AddRow({kStart + number * 100, 10,
                                               c.threads.Add({number, number, text}), stack,
                                               batch.strings.Add(text)});
  }
  FeedChunk(chunk, batch, sink);
}

void FeedCompoundValues(model::Sink& sink) {
  model::Chunk chunk{.process = {61, "java"}, .constants = {}};
  model::Constants& c = chunk.constants;
  const auto value_field = [](const char* name, const char* type, bool is_pooled) {
    return model::Field{
        .name = name, .kind = FieldKind::kValue, .type_name = type, .is_pooled = is_pooled};
  };
  const model::Field name{"name", FieldKind::kString};
  const Id group =
      c.declarations.Add({.name = "jdk.types.ThreadGroup",
                          .fields = {value_field("parent", "jdk.types.ThreadGroup", true), name}});
  const Id node = c.declarations.Add(
      {.name = "acme.Node", .fields = {name, value_field("next", "acme.Node", true)}});
  const Id range = c.declarations.Add({.name = "acme.Range", .fields = {{"low"}, {"high"}}});
  const Id ranges = c.declarations.Add(
      {.name = "acme.Range[]", .is_array = true, .fields = {value_field("", "acme.Range", false)}});
  c.declarations.Add({.name = "acme.Owner",
                      .super_type = "java.lang.annotation.Annotation",
                      .fields = {{"value", FieldKind::kString}}});

  const Id first = c.values.Add({node, {1, 2}, {"first"}});
  c.values.Add({node, {1, first}, {"second"}});
  const Id low = c.values.Add({range, {Signed(-1), 2}});
  const Id list = c.values.Add({ranges, {low, c.values.Add({range, {3, 4}})}});
  const Id system = c.values.Add({group, {0, 1}, {"system"}});
  const Id thread = c.threads.Add(
      {1, 61, "java", 1, "main", false, c.values.Add({group, {system, 1}, {"pool"}})});
  const Id type = c.types.Add({.name = "acme.Shape",
                               .thread_field = "eventThread",
                               .fields = {value_field("ring", "acme.Node", true),
                                          value_field("ranges", "acme.Range[]", false)},
                               .annotations = {{"acme.Owner", {{"value", "search team"}}}}});
  model::Batch batch;
  batch.tables.emplace_back(type, 2).AddRow({kStart, 0, thread, 0, first, list});
  FeedChunk(chunk, batch, sink);
}

std::string Encode(MakeSink make, Sample sample) {
  StringOutput output;
  const auto sink = make(output);
  sample(*sink);
  sink->Finish();
  return output.bytes;
}

}  // namespace tailfin::testing
