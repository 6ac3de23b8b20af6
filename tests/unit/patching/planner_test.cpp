#include "daemon/features/patching/planner.hpp"

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gnu/libc-version.h>

#include "tests/support/sandbox.hpp"

namespace tailfin::patching {
namespace {

using namespace ::testing;
using tailfin::testing::BuildPath;

SearchedModule Open(const std::string& path) {
  const auto module = std::make_shared<symbols::Module>(symbols::ElfFile::Open(path),
                                                        symbols::TargetFiles(getpid()), path);
  return {path.substr(path.rfind('/') + 1), FunctionIndex::Of(module)};
}

wire::Plan Plan(const std::vector<std::string>& patterns, bool is_jvm = false) {
  Dl_info libc{};
  dladdr(gnu_get_libc_version(), &libc);
  static const std::vector<SearchedModule> modules{
      Open(BuildPath("tests/native_trace/subject")),
      Open(BuildPath("tests/native_trace/libplugin.so")), Open(libc.dli_fname)};
  return MakePlan({patterns, 1, is_jvm, 1, {}}, modules);
}

std::vector<std::string> Traced(const wire::Plan& plan) {
  std::vector<std::string> names;
  for (const wire::FunctionPlan& function : plan.functions) {
    if (function.role == wire::ProbeRole::kTrace) names.push_back(function.name);
  }
  return names;
}

std::vector<std::string> Traced(const std::string& pattern) { return Traced(Plan({pattern})); }

std::string Errors(const wire::Plan& plan) {
  std::string errors;
  for (const wire::ItemOutcome& outcome : plan.outcomes) errors += outcome.error;
  return errors;
}

TEST(Planner, MatchesEverySpelling) {
  EXPECT_THAT(Traced("leaf"), ElementsAre("leaf"));
  EXPECT_THAT(Traced("shop::Cart::Add"), ElementsAre("shop::Cart::Add"));
  EXPECT_THAT(Traced("shop::Twice"), ElementsAre("shop::Twice", "shop::Twice"));
  EXPECT_THAT(Traced("shop::Twice<int>"), ElementsAre("shop::Twice<int>"));
  EXPECT_THAT(Traced("Spin"), ElementsAre("Spin"));  // In an anonymous namespace.
  EXPECT_THAT(Traced("shop::Label"), ElementsAre("shop::Label"));
  EXPECT_THAT(Traced("libplugin.so:plugin_*, !*_start"), ElementsAre("plugin_work"));
  EXPECT_THAT(Traced("libc.so:qsort, subject:leaf"), ElementsAre("leaf", "qsort"));
}

TEST(Planner, AnExclusionHoldsInItsOwnPatternOnly) {
  EXPECT_THAT(Traced(Plan({"leaf,outer,!leaf", "leaf"})), UnorderedElementsAre("leaf", "outer"));
}

TEST(Planner, AWildcardReachesLibcOnlyByName) {
  EXPECT_THAT(Traced("*"),
              AllOf(Contains("leaf"), Contains("plugin_work"), Not(Contains("qsort"))));
  EXPECT_THAT(Traced("libc.so:qsor*"), Contains("qsort"));
}

TEST(Planner, InAJvmOnlyItemsWithALibraryCount) {
  const wire::Plan plan = Plan({"*,com.acme.Svc::handle,libplugin.so:plugin_work"}, true);
  EXPECT_THAT(Traced(plan), ElementsAre("plugin_work"));
  EXPECT_EQ(Errors(plan), "");
}

TEST(Planner, SuggestsNearNames) {
  EXPECT_THAT(Errors(Plan({"leaf,plugin_wrok"})),
              StartsWith("'plugin_wrok' matches no function; did you mean plugin_work"));
  EXPECT_THAT(Errors(Plan({"Cart::add"})), HasSubstr("shop::Cart::Add"));
  EXPECT_THAT(Errors(Plan({"Cart::*"})), EndsWith("did you mean shop::Cart::*?"));
  EXPECT_THAT(Errors(Plan({"Outer()"})), HasSubstr("did you mean outer"));
  EXPECT_THAT(Errors(Plan({"./bin/subject:leaf"})), HasSubstr("as in subject:leaf"));
  EXPECT_THAT(Errors(Plan({"zzzzzzzz"})), HasSubstr("inlined or stripped"));
  const wire::Plan later = Plan({"libplugn.so:plugin_work"});
  EXPECT_EQ(Errors(later), "");
  EXPECT_THAT(later.notices, ElementsAre(HasSubstr("did you mean libplugin.so?")));
}

TEST(Planner, NamesWhatItLeavesAlone) {
  for (const auto& [name, reason] : std::vector<std::pair<std::string, std::string>>{
           {"_setjmp", "returns twice"},
           {"vfork", "returns twice"},
           {"swapcontext", "switches stacks"},
           {"clock_gettime", "called by the agent"},
           {"strlen", "called by the agent"},
           {"dlsym", "depends on its return address"},
           {"open_plugin", "jumping to dlopen"},
           {"too_short", "too short"},
           {"count_down", "branches back"},
           {"undescribed", "no unwind table"},
           {"subject:_start", "not entered by a call"}}) {
    const wire::Plan plan = Plan({name});
    EXPECT_THAT(Traced(plan), IsEmpty()) << name;
    EXPECT_THAT(plan.refusals, Contains(Field(&wire::Refusal::reason, HasSubstr(reason)))) << name;
  }
}

TEST(Planner, ReadsSignaturesFromDebugData) {
  EXPECT_EQ(Plan({"describe"}).functions.at(0).signature, "dd-p1?");
  EXPECT_EQ(Plan({"shop::Cart::Add"}).functions.at(0).signature, "-ph");
  EXPECT_EQ(Plan({"shop::Label"}).functions.at(0).signature, "");
}

TEST(Plan, SurvivesTheSocketAndRefusesATornCopy) {
  wire::Plan plan = Plan({"leaf,too_short"}), whole, torn;
  wire::detail::FieldWriter sent, received;
  sent.Put(plan);
  for (const bool is_torn : {false, true}) {
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    const Descriptor sender(ends[0]), receiver(ends[1]);
    if (is_torn) {
      ASSERT_GT(write(ends[0], sent.bytes.data(), sent.bytes.size() - 1), 0);
      shutdown(ends[0], SHUT_WR);
    } else {
      ASSERT_TRUE(wire::SendWhole(ends[0], plan));
    }
    EXPECT_EQ(wire::ReceiveWhole(ends[1], 1 << 20, is_torn ? torn : whole), !is_torn);
  }
  received.Put(whole);
  EXPECT_EQ(received.bytes, sent.bytes);
}

}  // namespace
}  // namespace tailfin::patching
