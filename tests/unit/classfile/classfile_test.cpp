#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <filesystem>

#include "agent/jvm/instrument/classfile/code_editor.hpp"
#include "agent/jvm/instrument/classfile/constructor.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/classfile/round_trip.hpp"

namespace tailfin::testing {
namespace {

using namespace classfile;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct MethodParts {
  std::string name = "run";
  std::string bytecode;
  std::vector<Handler> handlers = {};  // By offset, as the frames are.
  std::vector<Frame> frames = {};
  std::vector<uint32_t> line_starts = {};
  int spare_constants = 0;
};

constexpr char kSuperConstructor = 9;

// A class with one method, which takes nothing and returns nothing.
std::string MakeClass(const MethodParts& parts) {
  std::string out = "\xca\xfe\xba\xbe\0\0\0\x34"s;
  PutU2(out, 13 + parts.spare_constants);
  const auto text = [&](const std::string& constant) {
    PutU1(out, 1);
    PutU2(out, constant.size());
    out += constant;
  };
  for (const std::string& each : {"A"s, "B"s, parts.name, "()V"s, "Code"s}) text(each);
  out += "\7\0\1\7\0\2\14\0\3\0\4\12\0\7\0\10"s;  // Classes A and B, and B's method of that name.
  for (const char* each : {"StackMapTable", "LineNumberTable", "Unknown"}) text(each);
  for (int count = 0; count < parts.spare_constants; ++count) text("");
  for (const int number : {1, 6, 7, 0, 0, 1, 1, 3, 4, 1}) PutU2(out, number);

  std::string code = "\0\4\0\4"s;
  PutU4(code, parts.bytecode.size());
  PutU2(code.append(parts.bytecode), parts.handlers.size());
  for (const auto& [range, target, type] : parts.handlers) {
    for (const uint32_t number : {range.start, range.end, target, 0U}) PutU2(code, number);
  }
  std::string lines;
  PutU2(lines, parts.line_starts.size());
  for (const uint32_t start : parts.line_starts) PutU4(lines, start << 16 | start);
  const FrameTypes first{parts.name == "<init>" ? FrameType{FrameType::kUninitializedThis}
                                                : FrameType{FrameType::kObject, 6}};
  PutU2(code, 3);
  PutAttribute(code, 10, WriteStackMap(parts.frames, first));
  PutAttribute(code, 11, lines);
  PutAttribute(code, 12, "skipped");
  PutAttribute(out, 5, code);
  PutU2(out, 0);
  return out;
}

int Below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<int>(0, limit)); }

// Well formed, though it would not verify.
MethodParts ArbitraryMethod() {
  MethodParts parts;
  std::string& code = parts.bytecode;
  struct Jump {
    uint32_t from, at, size;
  };
  std::vector<Jump> jumps;
  std::vector<uint32_t> starts;
  for (int count = 1 + Below(60); count > 0; --count) {
    const auto opcode = static_cast<Opcode>(Below(3) == 0 ? kIfeq + Below(19) : Below(kJsrW + 1));
    starts.push_back(code.size());
    PutU1(code, opcode);
    const auto jump = [&](uint32_t size) {
      jumps.push_back({starts.back(), static_cast<uint32_t>(code.size()), size});
      code.append(size, '\0');
    };
    if (IsSwitch(opcode)) {
      code.append(-code.size() % 4, '\0');
      jump(4);
      const int cases = 1 + Below(4);
      if (opcode == kTableSwitch) PutU4(code, -1);
      PutU4(code, opcode == kTableSwitch ? cases - 2 : cases);
      for (int key = 0; key < cases; ++key) {
        if (opcode == kLookupSwitch) PutU4(code, key * 1000);
        jump(4);
      }
    } else if (IsShortJump(opcode) || IsWideJump(opcode)) {
      jump(IsShortJump(opcode) ? 2 : 4);
    } else if (opcode == kWide) {
      code += Below(2) == 0 ? "\x84\1\2\3\4" : "\x19\1\2";
    } else {
      code.append(ShapeOf(opcode).size - 1, static_cast<char>(Below(256)));
    }
  }
  const auto anywhere = [&] { return starts[Below(starts.size())]; };
  for (const auto [from, at, size] : jumps) {
    std::string distance;
    PutU4(distance, anywhere() - from);
    code.replace(at, size, distance.substr(4 - size));
  }
  const auto some_types = [&](FrameTypes types) {
    types.resize(Below(types.size() + 1));
    for (int count = Below(types.empty() ? 3 : 1); count > 0; --count) {
      const auto tag = static_cast<FrameType::Tag>(Below(9));
      types.push_back({tag, static_cast<uint16_t>(tag >= FrameType::kObject ? anywhere() : 0)});
    }
    return types;
  };
  FrameTypes locals;
  for (const uint32_t start : starts) {
    if (Below(4) == 0) parts.frames.push_back({start, locals = some_types(locals), some_types({})});
    if (Below(4) == 0) parts.line_starts.push_back(start);
    if (Below(9) == 0) parts.handlers.push_back({{start, uint32_t(code.size())}, anywhere()});
  }
  return parts;
}

// Applies `edit` to the class's method, and says what stood in the way.
template <class Edit>
std::string ProblemOf(const MethodParts& parts, const Edit& edit) {
  const std::string bytes = MakeClass(parts);
  std::vector<ClassFile> files;
  if (auto file = ClassFile::Parse(bytes)) files.push_back(*file);
  Method& method = files.at(0).methods()[0];
  CodeEditor editor(files[0], method);
  if (!editor.problem().empty()) return std::string(editor.problem());
  edit(editor);
  const Problem problem = editor.Commit();
  EXPECT_EQ(method.new_code.empty(), !problem.empty());
  return std::string(problem);
}

std::vector<Phase> PhasesOf(const MethodParts& parts) {
  std::vector<Phase> phases;
  ProblemOf(parts, [&](CodeEditor& editor) {
    if (!FindPhases(editor.file().pool(), editor.code(), phases).empty()) phases.clear();
  });
  return phases;
}

TEST(ClassFile, ArbitraryCodeSurvivesInsertions) {
  rc::detail::TestParams seeded;
  seeded.seed = 1;
  seeded.maxSuccess = Scale("TAILFIN_TEST_CASES", 200);
  const auto property = [](uint32_t seed) {
    const RoundTrip result = EditAndCompare(MakeClass(ArbitraryMethod()), seed);
    RC_ASSERT(result.difference == ""s);
    RC_ASSERT(result.methods_edited == 1);
  };
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), seeded);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << result;
}

TEST(ClassFile, CompiledClassesSurviveInsertionsAndKeepTheirBytesWithoutAny) {
  const Sandbox sandbox;
  const Outcome unpacked = RunCommand(
      {"unzip", "-q", "/usr/share/java/h2.jar", "org/h2/command/*", "-d", sandbox.Path("h2")});
  ASSERT_EQ(unpacked.status, 0) << unpacked;
  int methods = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(sandbox.Path("h2"))) {
    if (entry.path().extension() != ".class") continue;
    const std::string bytes = ReadWholeFile(entry.path()).value_or("");
    const RoundTrip result = EditAndCompare(bytes, methods);
    ASSERT_EQ(result.difference, "") << entry.path();
    methods += result.methods_edited;

    std::optional<ClassFile> file = ClassFile::Parse(bytes);
    if (!file) FAIL() << entry.path();
    for (Method& method : file->methods()) {
      if (method.code.empty()) continue;
      ASSERT_EQ(CodeEditor(*file, method).Commit(), "");
      ASSERT_EQ(method.new_code, method.code) << entry.path() << ' ' << method.name;
    }
  }
  EXPECT_GT(methods, 1000);
}

TEST(ClassFile, NoPrefixOfAClassParses) {
  const std::string bytes = MakeClass({.bytecode = "\xb1"});
  constexpr size_t kUnreadTail = 2;
  for (size_t size = 0; size < bytes.size() - kUnreadTail; ++size) {
    EXPECT_FALSE(ClassFile::Parse(bytes.substr(0, size))) << size;
  }
}

TEST(ClassFile, MethodsAtTheLimitsAreLeftAlone) {
  const auto grow = [](CodeEditor& editor) { editor.Before(1).Push(1 << 20).Add(kPop); };
  const auto nops = [](size_t count) { return std::string(count, kNop) + "\xb1"; };
  EXPECT_EQ(ProblemOf({.bytecode = nops(65'530)}, grow), "");
  EXPECT_THAT(ProblemOf({.bytecode = nops(65'531)}, grow), HasSubstr("65,535 bytes"));
  EXPECT_EQ(ProblemOf({.bytecode = "\xa7\x7f\xfb" + nops(33'000)}, grow), "");
  EXPECT_THAT(ProblemOf({.bytecode = "\xa7\x7f\xfc" + nops(33'000)}, grow), HasSubstr("32,767"));
  EXPECT_EQ(ProblemOf({.bytecode = nops(1), .spare_constants = 65'521}, grow), "");
  EXPECT_THAT(ProblemOf({.bytecode = nops(1), .spare_constants = 65'522}, grow),
              HasSubstr("no room for constants"));
  EXPECT_THAT(ProblemOf({.bytecode = "\xa7\0\1\xb1"s}, grow), HasSubstr("malformed"));
}

TEST(ClassFile, TheDelegationIsToldFromOtherConstructorCalls) {
  using enum Phase;
  const std::string construct = "\xb7\0"s + kSuperConstructor;
  // new B; dup; aload_0; swap; B(); B(); return
  EXPECT_THAT(
      PhasesOf({"<init>", "\xbb\0\7\x59\x2a\x5f"s + construct + construct + "\xb1"}),
      ElementsAre(kPrologue, kPrologue, kPrologue, kPrologue, kPrologue, kDelegation, kBody));
  // aload_0; astore_1; iconst_0; ifeq other; aload_1; B(); return; other: aload_0; B(); return
  EXPECT_THAT(PhasesOf({"<init>",
                        "\x2a\x4c\3\x99\0\x08\x2b"s + construct + "\xb1\x2a" + construct + "\xb1"}),
              ElementsAre(kPrologue, kPrologue, kPrologue, kPrologue, kPrologue, kDelegation, kBody,
                          kPrologue, kDelegation, kBody));
  // aload_0; aconst_null; astore_0; B(); return
  EXPECT_THAT(PhasesOf({"<init>", "\x2a\1\x4b" + construct + "\xb1"}), ElementsAre());
}

}  // namespace
}  // namespace tailfin::testing
