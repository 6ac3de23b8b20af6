// Rotation keeps no memory and no descriptor (situation B6).
#include <filesystem>
#include <map>

#include "common/process/procfs.hpp"
#include "tests/scenario/triggers/shop_test.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;

struct Footprint {
  int64_t kibibytes;
  int64_t descriptors;  // Of all its threads, since the agent's has a table of its own.
};

Footprint FootprintOf(int64_t pid) {
  const std::string status = ReadWholeFile(fmt::format("/proc/{}/status", pid)).value_or("");
  Footprint footprint{std::stoll(status.substr(status.find("RssAnon:") + 8)), 0};
  for (const pid_t id : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const auto open = std::ssize(ListNumbers(fmt::format("/proc/{}/task/{}/fd", pid, id)));
    const auto stat = ProcessStat::Read(static_cast<pid_t>(pid), id);
    if (id == pid || (stat && stat->name() == "tailfin")) footprint.descriptors += open;
  }
  return footprint;
}

// Each rotation brings 200 kB of new stacks, 30 MB in all, while the JIT may take a few.
// The full size, 10,000 rotations within the same bounds, shows smaller leaks.
TEST_P(Triggers, MemoryAndDescriptorsLevelOffOverManyRotations) {
  Open({"--rotate", "10ms", "--keep", "1s"}, {"-Xms16m", "-Xmx16m", "-XX:+AlwaysPreTouch"});
  Set({"--trace", "shop::Shop::work", "--callers"});
  const json::value status = json::parse(MustRun({"daemon", "status", "--json"}));
  const auto newest_chunk = [&] {
    std::string newest;
    for (const auto& entry :
         fs::recursive_directory_iterator(status.at("repository").as_string().c_str())) {
      if (entry.path().extension() == ".tfin") newest = std::max(newest, entry.path().string());
    }
    return newest;
  };
  const auto rotate = [&](int times) {
    while (times-- > 0) {
      const std::string earlier = newest_chunk();
      Do({"wander 250"});
      WaitUntil("a chunk begins", [&] {
        Do({"work 1"});
        return newest_chunk() > earlier;
      });
    }
  };
  const auto metaspace = [&] { return IsJava() ? std::stoll(shop_->Ask("metaspace 0")) : 0; };
  const int rotations = Scale("TAILFIN_TEST_ROTATIONS", 200);
  metaspace();
  // The daemon loads a library's names once, when a sample first meets it. A dump has a stack of
  // each thread and waits for its names, so that happens now and not by chance in between.
  MustRun({"dump", shop_->pid_text(), "-o", "/dev/null", "--format", "tfin"});
  rotate(rotations / 4);
  const int64_t early_metaspace = metaspace();
  const std::map<int64_t, Footprint> early{
      {shop_->pid(), FootprintOf(shop_->pid())},
      {status.at("pid").as_int64(), FootprintOf(status.at("pid").as_int64())}};
  rotate(rotations - rotations / 4);
  EXPECT_LT(metaspace(), early_metaspace + (256 << 10));
  for (const auto& [pid, before] : early) {
    const Footprint after = FootprintOf(pid);
    const std::string figures = fmt::format("{} to {} KiB, {} to {} descriptors", before.kibibytes,
                                            after.kibibytes, before.descriptors, after.descriptors);
    fmt::print("{}: {}\n", pid == shop_->pid() ? "target" : "daemon", figures);
    EXPECT_LT(after.kibibytes, before.kibibytes + 10'000) << figures;
    EXPECT_LE(after.descriptors, before.descriptors + 4) << figures;
  }
  fmt::print("metaspace: {} to {} bytes\n", early_metaspace, metaspace());
  EXPECT_EQ(List().at_pointer("/processes/0/dropped"), 0);
}

}  // namespace
}  // namespace tailfin::testing
