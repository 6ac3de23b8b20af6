#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "common/process/symbols/module_store.hpp"
#include "common/process/symbols/perf_map.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::symbols {
namespace {

using namespace ::testing;
using namespace tailfin::testing;
namespace fs = std::filesystem;

int LineOf(const std::string& text) {
  std::ifstream source(SourcePath("tests/programs/stacks/plugin.cpp"));
  int number = 1;
  for (std::string line; std::getline(source, line) && line.find(text) == std::string::npos;) {
    ++number;
  }
  return number;
}

class Symbols : public Test {
 protected:
  Symbols() {
    fs::copy(BuildPath("tests/stacks/libstacks_red.so"), path_);
    const Module module = Open();
    for (const auto& entry : module.unwind_table().index) {
      const uint64_t begin = module.unwind_table().index_address + entry.function;
      const std::string name = module.Resolve(begin).back().function;
      if (name == "plugin_work") exported_ = begin;
      if (name == "red::Churn") hidden_ = begin;
    }
    inlined_ = hidden_ + module.file().ReadLoaded(hidden_, 256).find("\x48\x0f\xaf");  // imul
  }

  Module Open() const { return {ElfFile::Open(path_), files_, path_}; }

  static void Objcopy(const Words& arguments) {
    ASSERT_EQ(RunCommand(Words{"objcopy"} + arguments).status, 0);
  }

  void ExpectFullDetail(const Module& module) const {
    EXPECT_THAT(
        module.Resolve(inlined_),
        ElementsAre(
            FieldsAre(EndsWith("Mix"), EndsWith("plugin.cpp"), LineOf("imul"), ::testing::_),
            FieldsAre("red::Churn", EndsWith("plugin.cpp"), LineOf("Calls Mix"), ::testing::_)));
  }

  void ExpectOnlyExports(const Module& module) const {
    EXPECT_THAT(module.Resolve(exported_ + 1), ElementsAre(SourceFrame{"plugin_work"}));
    EXPECT_THAT(module.Resolve(inlined_),
                ElementsAre(SourceFrame{fmt::format("plugin.so+{:#x}", hidden_)}));
  }

  // The file keeps its inode, its size and its time of modification.
  void OverwriteWithTwin() const {
    const auto time = fs::last_write_time(path_);
    const auto size = fs::file_size(path_);
    // Older kernels take a file's times from a clock that moves in steps of some milliseconds.
    WaitUntil("the time of change can differ",
              [&] { return FileVersion::Now() > Open().version().changed_at + 20'000'000; });
    std::ofstream(path_) << std::ifstream(BuildPath("tests/stacks/libstacks_sky.so")).rdbuf();
    fs::resize_file(path_, size);
    fs::last_write_time(path_, time);
  }

  // The plug-in as a process that has it loaded shows it, after its file was deleted.
  std::shared_ptr<const Module> OpenDeleted(bool may_use_kernel) {
    Child child({BuildPath("tests/stacks/stacks_workload")});
    const uint64_t address = std::stoull(child.Ask("load " + path_));
    fs::remove(path_);
    fs::copy(BuildPath("tests/stacks/libstacks_sky.so"), path_);
    const std::vector<Mapping> mappings = ReadMappings(child.pid());
    Mapping code = *std::ranges::find_if(mappings, [&](auto& m) { return m.Contains(address); });
    if (!may_use_kernel) ++code.end;  // Then map_files has no such entry, even for root.
    return store_.OpenMapped(TargetFiles(child.pid()), code, mappings);
  }

  Sandbox sandbox_;
  ModuleStore store_;
  const TargetFiles files_{getpid()};
  const std::string path_ = sandbox_.Path("plugin.so");
  const std::string debug_path_ = sandbox_.Path("plugin.debug");
  uint64_t exported_ = 0, hidden_ = 0, inlined_ = 0;
};

TEST_F(Symbols, GiveInlinedFramesAndLines) { ExpectFullDetail(Open()); }

TEST_F(Symbols, OfALambdaHaveTheFunctionThatHoldsIt) {
  const auto name_in = [&](const std::string& library) {
    const std::string path = BuildPath("tests/stacks/" + library);
    const Module module(ElfFile::Open(path), files_, path);
    const GElf_Shdr code = module.file().FindSection(".text").value_or(GElf_Shdr());
    const size_t imul = module.file().ReadLoaded(code.sh_addr, code.sh_size).find("\x48\x0f\xaf");
    return module.Resolve(code.sh_addr + imul).front().function;
  };
  const auto is_held = AllOf(HasSubstr("shapes::(anonymous namespace)::Square::Area"),
                             HasSubstr("operator()"), Not(HasSubstr("Apply")));
  EXPECT_THAT(name_in("libstacks_lambda.so"), AllOf(is_held, EndsWith("::operator()")));
  EXPECT_THAT(name_in("libstacks_lambda_terse.so"), is_held);
}

TEST_F(Symbols, OfASmallFileOutlastItsBeingOverwritten) {
  const auto module = store_.OpenNamed(files_, path_, "");
  OverwriteWithTwin();
  ExpectFullDetail(*module);
  EXPECT_EQ(store_.OpenNamed(files_, path_, "")->Resolve(hidden_).back().function, "sky::Churn");
}

TEST_F(Symbols, OfALargeFileOutlastARenamingButAreNeverThoseOfItsSuccessor) {
  fs::resize_file(path_, 8 << 20);
  const Module renamed = Open(), overwritten = Open();
  fs::rename(path_, debug_path_);
  ExpectFullDetail(renamed);
  fs::rename(debug_path_, path_);
  OverwriteWithTwin();
  EXPECT_THAT(overwritten.Resolve(hidden_),
              ElementsAre(SourceFrame{fmt::format("plugin.so+{:#x}", hidden_)}));
  EXPECT_THAT(overwritten.unwind_table().index, IsEmpty());
}

TEST_F(Symbols, NeedNoIndexOfUnits) {
  Objcopy({"--remove-section=.debug_aranges", path_});
  ExpectFullDetail(Open());
}

TEST_F(Symbols, ComeFromACompressedSeparateDebugFile) {
  Objcopy({"--only-keep-debug", "--compress-debug-sections", path_, debug_path_});
  Objcopy({"--strip-all", "--add-gnu-debuglink=" + debug_path_, path_});
  ExpectFullDetail(Open());
}

TEST_F(Symbols, AreFoundByBuildIdUnderTheRootOfTheProcess) {
  const std::string id = Open().build_id();
  const std::string folder = sandbox_.Path("root/usr/lib/debug/.build-id/" + id.substr(0, 2));
  fs::create_directories(folder);
  Objcopy({"--only-keep-debug", path_, folder + '/' + id.substr(2) + ".debug"});
  Objcopy({"--strip-all", path_});
  ExpectFullDetail({ElfFile::Open(path_), TargetFiles::Under(sandbox_.Path("root")), path_});
}

TEST_F(Symbols, AreFoundByChecksumWithoutABuildId) {
  Objcopy({"--remove-section=.note.gnu.build-id", path_});
  Objcopy({"--only-keep-debug", path_, debug_path_});
  Objcopy({"--strip-all", "--add-gnu-debuglink=" + debug_path_, path_});
  ASSERT_EQ(Open().build_id(), "");
  ExpectFullDetail(Open());
}

TEST_F(Symbols, OfAnotherBuildAreNotUsed) {
  Objcopy({"--only-keep-debug", BuildPath("tests/stacks/libstacks_sky.so"), debug_path_});
  Objcopy({"--strip-all", "--add-gnu-debuglink=" + debug_path_, path_});
  ExpectOnlyExports(Open());
  EXPECT_EQ(store_.OpenNamed(files_, path_, "0123"), nullptr);
}

TEST_F(Symbols, OutliveTheFileAndAreShared) {
  const std::string id = Open().build_id();
  const Child other({"cat"});
  const auto module = store_.OpenNamed(files_, path_, id);
  EXPECT_EQ(store_.OpenNamed(TargetFiles(other.pid()), path_, id), module);
  fs::remove(path_);
  ExpectFullDetail(*module);
}

TEST_F(Symbols, OfAReplacedFileAreThoseOfTheLoadedOne) {
  const std::string id = Open().build_id();
  EXPECT_EQ(OpenDeleted(true)->build_id(), id);
}

TEST_F(Symbols, OfADeletedFileAreReadFromMemoryWithoutPrivilege) {
  const std::string id = Open().build_id();
  const auto module = OpenDeleted(false);
  EXPECT_EQ(module->build_id(), id);
  ExpectOnlyExports(*module);
}

TEST_F(Symbols, OfAFileThatIsCutShortOrDamagedAreAtWorstAddresses) {
  const std::string original = ReadWholeFile(path_).value_or("");
  fs::resize_file(path_, 8 << 20);  // The daemon would keep a copy of a small file.
  const Module held = Open();
  fs::resize_file(path_, 100);
  EXPECT_THAT(held.Resolve(inlined_).back().function, StartsWith("plugin.so+0x"));

  std::mt19937 random(1);
  for (int round = 0; round < Scale("TAILFIN_TEST_DAMAGED_MODULES", 300); ++round) {
    std::string bytes = original;
    for (int flips = 0; flips < 30; ++flips) bytes[random() % bytes.size()] = random();
    ReplaceFile(path_, bytes);
    if (ElfFile::Open(path_)) {
      EXPECT_NE(Open().Resolve(inlined_).back().function, "");
    }
  }
}

TEST_F(Symbols, AreNotAwaitedFromAPipe) {
  ASSERT_EQ(mkfifo(debug_path_.c_str(), 0600), 0);
  EXPECT_EQ(store_.OpenNamed(files_, debug_path_, ""), nullptr);
}

TEST(Demangle, GivesPlainNamesForCppAndRust) {
  EXPECT_EQ(Demangle("_ZN2ns4Type4nameEiPKc"), "ns::Type::name");
  EXPECT_EQ(Demangle("_ZN2ns3maxIiEET_S1_S1_.isra.0.cold"), "ns::max<int>");
  EXPECT_EQ(Demangle("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42"), "core::fmt::write");
  EXPECT_EQ(Demangle("_RNvNtCs1234_7mycrate6parser5parse"), "mycrate::parser::parse");
  EXPECT_EQ(Demangle("compress.part.0"), "compress");
  EXPECT_EQ(Demangle("main.coldStart"), "main.coldStart");
  EXPECT_EQ(Demangle("f"), "f");
}

TEST(PerfMap, FollowsTheFileAsItGrows) {
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  PerfMap map{TargetFiles(getpid())};
  map.Update();
  std::ofstream file(path);
  file << "1000 100 first one\r\nnonsense\n0x2000 0x10 second\n3000 10 unfini" << std::flush;
  map.Update();
  fs::remove(path);
  EXPECT_EQ(map.Find(0x10ff), "first one");
  EXPECT_EQ(map.Find(0x1100), std::nullopt);
  EXPECT_EQ(map.Find(0x2000), "second");
  EXPECT_EQ(map.Find(0x3000), std::nullopt);

  file << "shed\n1080 10 in its place\n" << std::flush;
  map.Update();
  EXPECT_EQ(map.Find(0x3000), "unfinished");
  EXPECT_EQ(map.Find(0x1080), "in its place");
  EXPECT_EQ(map.Find(0x1000), std::nullopt);
}

}  // namespace
}  // namespace tailfin::symbols
