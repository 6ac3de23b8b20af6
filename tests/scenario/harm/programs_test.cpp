// Programs that cannot take the agent, or cannot load it.
#include <fstream>

#include "tests/scenario/harm/fixture.hpp"

namespace tailfin::testing {
namespace {

class Programs : public HarmTest {
 protected:
  std::string Compile(const std::string& source, const Words& flags) const {
    std::ofstream(Path("program.c")) << source;
    const Outcome compiled =
        RunCommand(Words{"cc", "-o", Path("program"), Path("program.c")} + flags);
    EXPECT_EQ(compiled.status, 0) << compiled;
    return Path("program");
  }

  void ExpectAsPlain(const Words& command, int status = 0) const {
    const Outcome plain = RunCommand(Confined(command));
    EXPECT_EQ(plain.status, status) << plain;
    ExpectSame(RunCommand(Recorded(command), Environment()), plain);
  }
};

TEST_P(Programs, ValgrindFindsNothing) {
  ExpectAsPlain({"valgrind", "-q", "--leak-check=full", "--show-leak-kinds=all",
                 "--errors-for-leak-kinds=all", "--error-exitcode=9", "/bin/true"});
}

TEST_P(Programs, SanitizersStartWithOptionsOfTheirOwn) {
  constexpr const char* kSource = R"(
    #include <pthread.h>
    static void* Work(void* nothing) { for (volatile int i = 0; i < 9000000; i++); return nothing; }
    int main(void) { pthread_t t; return pthread_create(&t, 0, Work, 0) || pthread_join(t, 0); })";
  for (const Words& flags : {Words{"-fsanitize=address"},
                             {"-fsanitize=address", "-static-libasan"},
                             {"-fsanitize=thread"},
                             {"-fsanitize=leak"}}) {
    SCOPED_TRACE(flags.back());
    // GCC's runtimes cannot cope with all of the addresses that a newer kernel chooses.
    ExpectAsPlain(
        {"setarch", "-R", "env", "ASAN_OPTIONS=abort_on_error=0", Compile(kSource, flags)});
  }
}

TEST_P(Programs, A32BitLoaderHasNothingToSay) {
  ExpectAsPlain({Compile(R"(void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(5)); })",
                         {"-m32", "-nostdlib", "-pie", "-fpie"})},
                5);
}

TEST_P(Programs, NorHasALoaderThatCannotSeeTheLibrary) {
  if (RunCommand({"unshare", "-Urm", "true"}).status != 0) GTEST_SKIP() << "no user namespaces";
  ExpectAsPlain({"unshare", "-Urm", "sh", "-ec",
                 R"(mount -t tmpfs none "$0"; /bin/echo a; env echo b)", BuildPath("lib")});
}

TEST_P(Programs, LddListsNothingOfOurs) {
  ExpectAsPlain({"sh", "-c", "ldd /bin/true | cut -d'(' -f1"});
}

TEST_P(Programs, OneThatFitsItsLimitOnlyWithoutTheLibraryStarts) {
  const auto with_limit = [](int kibibytes) {
    return Words{"prlimit", "--as=" + std::to_string(kibibytes << 10), "/bin/true"};
  };
  int least = 1024;
  while (RunCommand(with_limit(least)).status != 0) least += 256;
  ExpectAsPlain(with_limit(least + 256));
}

// dlsym learns from its return address which library is the next.
TEST_P(Programs, DlsymStillKnowsItsCaller) {
  const std::string program = Compile(R"(
    #define _GNU_SOURCE
    #include <dlfcn.h>
    int main(void) { return dlsym(RTLD_NEXT, "tailfin_attach") == 0; })",
                                      {});
  EXPECT_EQ(RunCommand(Recorded({program}), Environment()).status, 0);
}

INSTANTIATE_TEST_SUITE_P(Levels, Programs, ::testing::Values(kDefault, kWithoutPerf, kFull),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tailfin::testing
