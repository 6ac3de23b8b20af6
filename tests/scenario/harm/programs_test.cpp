// Programs that cannot take the agent, or cannot load it.
#include <filesystem>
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

// As Go does in a position-independent program without cgo.
TEST_P(Programs, OneWithoutLibcMayPointTheThreadRegisterAtItsOwnMemory) {
  ExpectAsPlain({Compile(R"(
    volatile char memory[1 << 16];
    void _start(void) {
      long call = 158, changed = 0;
      __asm__ volatile("syscall" : "+a"(call) : "D"(0x1002), "S"(memory + 40000) : "rcx", "r11");
      for (volatile long step = 0; step < 100000000; step++) {}
      for (int at = 0; at < sizeof memory; at++) changed |= memory[at] != 0;
      __asm__ volatile("syscall" : : "a"(231), "D"(5 + changed));
    })",
                         {"-nostdlib", "-pie", "-fpie", "-fno-stack-protector"})},
                5);
}

// The stand-in for an older loader lacks the name of the agent's version, and prints its
// environment.
TEST_P(Programs, ALoaderThatIsTooOldIsNotGivenTheLibrary) {
  std::filesystem::rename(
      Compile(R"(
    void Show(long* stack) {
      for (char** at = (char**)stack + stack[0] + 2; *at != 0; at++) {
        long size = 0, call = 1;
        while ((*at)[size] != 0) size++;
        __asm__ volatile("syscall" : "+a"(call) : "D"(1), "S"(*at), "d"(size) : "rcx", "r11");
      }
      __asm__("syscall" : : "a"(60), "D"(0));
    }
    __asm__(".globl _start; _start: mov %rsp, %rdi; call Show");
    char padding[20000] = {1};)",
              {"-nostdlib", "-static-pie", "-fno-stack-protector", "-fvisibility=hidden"}),
      Path("ld.so"));
  const std::string program =
      Compile("int main(void) {}", {"-Wl,--dynamic-linker=" + Path("ld.so")});
  std::ofstream(Path("script")) << "#! " << program << " -x\n";
  std::filesystem::permissions(Path("script"), std::filesystem::perms::owner_all);
  for (const Words& command : {Words{program},
                               {"sh", "-c", Path("script")},
                               {"env", "PATH=/bin:" + Path(""), "program"},
                               {"env", Path("ld.so")}}) {
    const Outcome outcome = RunCommand(Recorded(command), Environment());
    EXPECT_THAT(outcome.out, ::testing::AllOf(HasSubstr("TAILFIN_HOME"),
                                              ::testing::Not(HasSubstr("libtailfin"))))
        << command.back();
  }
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
