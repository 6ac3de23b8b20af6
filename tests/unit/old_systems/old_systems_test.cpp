// What stands in for newer kernels and a newer glibc gives the same answers as they do.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>

#include "agent/platform/link_maps.hpp"
#include "agent/platform/loaded_objects.hpp"
#include "common/process/rooted_paths.hpp"
#include "common/process/sandbox/filter_count.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;

// The inode, or minus the error.
int64_t IdentityOf(const Descriptor& place) {
  struct stat status {};
  if (!place) return -errno;
  return fstat(place.get(), &status) == 0 ? static_cast<int64_t>(status.st_ino) : 0;
}

TEST(WalkInRoot, AgreesWithOpenat2) {
  const Sandbox sandbox;
  const fs::path top = sandbox.Path("root");
  fs::create_directories(top / "usr/lib");
  ReplaceFile(top / "usr/lib/file", "inside");
  ReplaceFile(sandbox.Path("outside"), "outside");
  fs::create_symlink("usr/lib", top / "lib");
  fs::create_symlink("/usr/lib/file", top / "usr/absolute");
  fs::create_symlink("../../../outside", top / "usr/escape");
  fs::create_symlink(sandbox.Path("outside"), top / "usr/ours");
  fs::create_symlink("loop", top / "loop");
  const Descriptor root(open(top.c_str(), O_PATH | O_CLOEXEC));
  for (const char* path : {"/", "/..", "/../outside", "/lib", "/lib/", "/lib/file", "/lib/file/",
                           "/lib/file/..", "/lib/../absolute", "//usr/./lib//file", "/usr/escape",
                           "/usr/ours", "/loop", "/absent/.."}) {
    for (const int flags : {0, O_NOFOLLOW, O_DIRECTORY}) {
      const int64_t ours = IdentityOf(WalkInRoot(root, path, flags));
      EXPECT_EQ(ours, IdentityOf(LocateInRoot(root, path, flags))) << path << ' ' << flags;
    }
  }
  EXPECT_EQ(IdentityOf(WalkInRoot(root, "/usr/escape", 0)), -ENOENT);
}

TEST(CountFilters, TellsAFilterThatIsNotCountedFromNone) {
  EXPECT_EQ(sandbox::CountFilters("Name:\tsh\nSeccomp:\t2\nSeccomp_filters:\t3\n"), 3);
  EXPECT_EQ(sandbox::CountFilters("Name:\tsh\nSeccomp:\t2\n"), sandbox::kUncountedFilters);
  EXPECT_EQ(sandbox::CountFilters("Name:\tsh\nSeccomp:\t0\n"), 0);
}

TEST(SearchLinkMaps, AgreesWithTheLoadersIndex) {
  agent::LearnLinkMaps();
  void* const library = dlopen("libBrokenLocale.so.1", RTLD_NOW);
  const void* const opened = dlsym(library, "__ctype_get_mb_cur_max");
  for (const void* address : {opened, static_cast<const void*>(dlsym(RTLD_DEFAULT, "getpid"))}) {
    const agent::LoadedObject ours = agent::SearchLinkMaps(address).value();
    const agent::LoadedObject theirs = agent::FindObject(address).value();
    EXPECT_EQ(std::tie(ours.begin, ours.end, ours.module, ours.unwind_header),
              std::tie(theirs.begin, theirs.end, theirs.module, theirs.unwind_header));
  }
  dlclose(library);
  EXPECT_FALSE(agent::SearchLinkMaps(opened));
  EXPECT_FALSE(agent::SearchLinkMaps(&library));
}

}  // namespace
}  // namespace tailfin::testing
