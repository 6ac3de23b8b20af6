// tools/check-clean-root.sh goes further: it installs these packages on a clean system.
#include "tests/scenario/packaging/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Packages : public Packaging {
 protected:
  void SetUp() override {
    if (access(BuildPath("").c_str(), W_OK) != 0)
      GTEST_SKIP() << "CPack writes to the build folder";
  }

  std::string Pack(const Words& options) const {
    Must(Words{"cpack", "--config", BuildPath("CPackConfig.cmake"), "-B", Path("out")} + options);
    for (const auto& entry : std::filesystem::directory_iterator(Path("out"))) {
      if (entry.is_regular_file()) return entry.path();
    }
    throw Error("CPack made no package");
  }
};

TEST_F(Packages, TheDebNamesItsLibrariesAndKeepsItsSettings) {
  const std::string deb = Pack({"-G", "DEB", "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=zstd"});
  EXPECT_THAT(Must({"dpkg-deb", "--field", deb, "Depends"}),
              AllOf(HasSubstr("libc6 (>="), HasSubstr("libzstd1"), Not(HasSubstr("-dev"))));
  EXPECT_EQ(Must({"dpkg-deb", "--info", deb, "conffiles"}), "/etc/tailfin/daemon.toml\n");
  EXPECT_THAT(Must({"dpkg-deb", "--contents", deb}),
              AllOf(HasSubstr("./etc/tailfin/daemon.toml"), HasSubstr("./usr/lib/libtailfin.so"),
                    HasSubstr("./usr/lib/systemd/system/tailfind.service"),
                    HasSubstr("./usr/share/man/man1/tailfin-dump.1.gz")));
}

TEST_F(Packages, TheTarballRecordsFromAnyFolderWithItsOwnLibraries) {
  const std::string prefix = Path("any folder");
  std::filesystem::create_directory(prefix);
  Must({"tar", "xf", Pack({"-G", "TZST"}), "-C", prefix, "--strip-components=1"});
  for (const char* program : {"/bin/tailfin", "/bin/tailfind"}) {
    const std::string libraries = Must({"ldd", prefix + program});
    EXPECT_THAT(libraries, HasSubstr("libzstd.so.1 => " + prefix));
    EXPECT_THAT(libraries, HasSubstr("libz.so.1 => " + prefix));
  }
  Must({prefix + "/bin/tailfin", "run", "-o", Path("app.tfin"), "--", "sh", "-c", "exit 0"},
       Environment());
  EXPECT_THAT(MustRun({"summary", Path("app.tfin"), "--json"}), HasSubstr(R"("name":"sh")"));
}

}  // namespace
}  // namespace tailfin::testing
