#include <gnu/libc-version.h>

#include <cstring>

#include "tests/scenario/packaging/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSubsetOf;

class Linking : public Packaging {
 protected:
  static std::string Consumer() { return SourcePath("tests/scenario/packaging/consumer"); }

  void Build(const Words& options) const {
    Must(Words{"cmake", "-GNinja", "-S", Consumer(), "-B", Path("app")} + options);
    Must({"cmake", "--build", Path("app")});
  }

  // Not under `tailfin run`, which would put this build's library in the place of the linked one.
  std::string EventsOf(const std::string& program, const Words& environment = {}) const {
    MustRun({"daemon", "start"});
    Must({program}, Environment() + environment);
    MustRun({"dump", "--all", "-o", Path("app.tfin")});
    return MustRun({"print", Path("app.tfin"), "--events", "app.Greeting"});
  }
};

TEST_F(Linking, FindPackageWorksInAMovedInstall) {
  Build({"-DCMAKE_PREFIX_PATH=" + Install("agent")});
  EXPECT_THAT(EventsOf(Path("app/app")), HasSubstr("from a consumer"));
}

TEST_F(Linking, PkgConfigWorksInAMovedInstall) {
  const std::string prefix = Install("agent");
  Must({"sh", "-c", R"(cc "$0" -o "$1" $(pkg-config --cflags --libs 'tailfin >= 0.1'))",
        Consumer() + "/app.c", Path("app")},
       {"PKG_CONFIG_LIBDIR=" + prefix + "/lib/pkgconfig"});
  EXPECT_THAT(EventsOf(Path("app"), {"LD_LIBRARY_PATH=" + prefix + "/lib"}),
              HasSubstr("from a consumer"));
}

TEST_F(Linking, FetchContentNeedsNoLibraryAndNoJdk) {
  // With this root, every search for a package, header or library fails.
  Build({"-DTAILFIN_SOURCE=" + SourcePath(""), "-DCMAKE_FIND_ROOT_PATH=" + Path("nothing"),
         "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
         "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY"});
  EXPECT_THAT(EventsOf(Path("app/app")), HasSubstr("from a consumer"));
}

TEST_F(Linking, TheAgentNeedsOnlyTheGlibcThatTheManualStates) {
  const std::string headers = Must({"objdump", "-p", BuildPath("lib/libtailfin.so")});
  EXPECT_THAT(WordsFrom(headers, "lib"), IsSubsetOf({"libc.so.6", "libc.so.6:", "libtailfin.so"}));

  if (strverscmp(gnu_get_libc_version(), "2.36") > 0) {
    GTEST_SKIP() << "the floor is that of a build on Debian 12; a newer glibc's headers raise it";
  }
  std::string floor;
  for (const std::string& version : WordsFrom(headers, "GLIBC_")) {
    if (strverscmp(version.c_str(), floor.c_str()) > 0) floor = version;
  }
  EXPECT_EQ(floor, "GLIBC_2.35");
  EXPECT_THAT(ReadWholeFile(SourcePath("docs/install.md")).value_or(""), HasSubstr("glibc 2.35"));
}

}  // namespace
}  // namespace tailfin::testing
