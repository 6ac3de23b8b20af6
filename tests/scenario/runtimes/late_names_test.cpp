// Native code whose names are not where they usually are.
#include "tests/scenario/runtimes/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

// With an argument, it first has its own code replaced by a copy in anonymous memory.
constexpr const char* kCProgram = R"(#define _GNU_SOURCE
#include <stdio.h>
#include <time.h>
void move_code(void);
static inline __attribute__((always_inline)) void mix(void) { for (volatile int i = 0; i < 999999; i++); }
static __attribute__((noinline)) void churn(void) { for (clock_t end = clock() + 300000; clock() < end;) mix(); }
int main(int count, char** words) {
  if (count > 1) { move_code(); puts("moved"); fflush(stdout); getchar(); }
  churn();
  puts("done"); fflush(stdout);
  return count > 1 && getchar() == 0;
})";
constexpr const char* kMover = R"(#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
void move_code(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  char *begin, *end, access[5];
  while (fscanf(maps, "%p-%p %4s%*[^\n]", &begin, &end, access) == 3 && access[2] != 'x');
  char* copy = mmap(0, end - begin, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(copy, begin, end - begin);
  mprotect(copy, end - begin, PROT_READ | PROT_EXEC);
  mremap(copy, end - begin, end - begin, MREMAP_MAYMOVE | MREMAP_FIXED, begin);
})";

class NativeNames : public RuntimeTest {
 protected:
  void Compile(const std::string& flags, const std::string& afterwards) {
    Write("shop.c", kCProgram);
    Write("mover.c", kMover);
    Build("cc -shared -fPIC mover.c -o libmover.so; cc -O1 -Wl,--build-id " + flags +
          " shop.c -o shop \"$PWD/libmover.so\"; " + afterwards);
  }
  Samples RunShop() { return Record({}, {Path("shop")}).OfType("jdk.ExecutionSample"); }
  Outcome View(const Words& options) const {
    return RunCommand(
        Words{BuildPath("bin/tailfin"), "view", "hot-methods", file_} + options,
        {"DEBUGINFOD_CACHE_PATH=" + Path("cache"), "DEBUGINFOD_URLS=file://" + Path("server")});
  }
};

TEST_F(NativeNames, AStrippedProgramIsNamedLaterAndOnlyOnRequest) {
  Compile("-g",
          "mkdir -p kept/deep empty; objcopy --only-keep-debug shop kept/deep/any.name; strip "
          "shop; cp shop kept; "
          "served=server/buildid/$(readelf -n shop | sed -n 's/.*Build ID: //p'); mkdir -p "
          "$served; cp kept/deep/any.name $served/debuginfo");
  EXPECT_EQ(ShareWith(RunShop(), {"churn"}), 0);
  EXPECT_THAT(View({}).out, AllOf(HasSubstr("shop+0x"), Not(HasSubstr("churn"))));
  const Outcome in_vain = View({"--symbols", Path("empty")});
  EXPECT_THAT(in_vain.out, Not(HasSubstr("churn")));
  EXPECT_THAT(in_vain.err, HasSubstr("--symbols has no debug file for shop ("));
  for (const std::string& source : {Path("kept"), "file://" + Path("server")}) {
    EXPECT_THAT(View({"--symbols", source}).out, AllOf(HasSubstr(" mix\n"), HasSubstr(" churn\n")))
        << source;
  }
  EXPECT_EQ(View({"--symbols", Path("absent")}).status, 2);

  MustRun({"convert", file_, "--symbols", Path("kept"), "-o", Path("named.tfin")});
  const Samples named = Recording::Load(Path("named.tfin")).OfType("jdk.ExecutionSample");
  EXPECT_GT(ShareOf(named,
                    [](const Event& one) {
                      return HasInOrder(one, {"mix", "churn", "main"}) && LineOf(one, "main") == 9;
                    }),
            0.8);
}

TEST_F(NativeNames, ComeFromEmbeddedSymbols) {
  Compile("",
          "objcopy --only-keep-debug shop mini; strip shop; xz mini; objcopy --add-section "
          ".gnu_debugdata=mini.xz shop");
  EXPECT_GT(ShareWith(RunShop(), {"churn", "main"}), 0.8);
}

TEST_F(NativeNames, InlinedCallsComeFromSplitDwarf) {
  for (const std::string version : {"4", "5"}) {
    Compile("-g -gsplit-dwarf -gdwarf-" + version, "test -s *.dwo");
    EXPECT_GT(ShareWith(RunShop(), {"mix", "churn", "main"}), 0.8) << version;
  }
}

TEST_F(NativeNames, ASplitUnitThatIsAFifoCostsOnlyItsInlinedCalls) {
  Compile("-g -gsplit-dwarf", "unit=$(ls *.dwo); rm $unit; mkfifo $unit");
  EXPECT_GT(ShareWith(RunShop(), {"churn", "main"}), 0.8);
}

TEST_F(NativeNames, CodeThatHasBeenMovedToAnonymousMemoryKeepsThem) {
  Compile("-g", "");
  for (const Words& options : {Words{}, Words{"--outside"}, Words{"--lock", "10ms"}}) {
    Child shop({Path("shop"), "move"});
    ASSERT_EQ(shop.ReadLine(), "moved");
    MustRun(Words{"attach", shop.pid_text()} + options);
    shop.WriteLine("");
    ASSERT_EQ(shop.ReadLine(), "done");
    EXPECT_GT(ShareWith(Dump(shop).OfType("jdk.ExecutionSample"), {"mix", "churn", "main"}), 0.8)
        << options.size();
  }
}

TEST_F(NativeNames, AProcessWhoseMainThreadHasLeftHasThem) {
  for (const Words& options : {Words{}, Words{"--outside"}}) {
    Child spender({BuildPath("programs/spender"), "leave"});
    spender.ReadLine();
    spender.Ask("spend 0");
    MustRun(Words{"attach", spender.pid_text()} + options);
    spender.Ask("spend 300");
    EXPECT_GT(ShareWith(Dump(spender).OfType("jdk.ExecutionSample"), {"Spend"}), 0.8)
        << options.size();
  }
}

}  // namespace
}  // namespace tailfin::testing
