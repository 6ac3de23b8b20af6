#include "tests/scenario/footprint/footprint.hpp"

#include <fmt/core.h>

#include <fstream>

namespace tailfin::testing {

int64_t AddressSpaceOf(pid_t pid) {
  int64_t pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> pages;
  EXPECT_GT(pages, 0) << "process " << pid << " has ended";
  return pages * getpagesize();
}

SharedUse SharedUseOf(pid_t pid) {
  SharedUse use;
  std::ifstream mappings(fmt::format("/proc/{}/smaps", pid));
  bool is_stream = false;
  bool is_writable = false;
  for (std::string line; std::getline(mappings, line);) {
    const size_t space = line.find(' ');
    const auto bytes = [&] { return std::stoll(line.substr(space)) * kKiB; };
    if (line[space - 1] != ':') {
      is_stream = line.ends_with("/memfd:tailfin (deleted)");
      is_writable = line[space + 2] == 'w';
    } else if (is_stream && line.starts_with("Size:")) {
      use.mapped += bytes();
      use.absent += is_writable ? bytes() : 0;
    } else if (is_stream && is_writable && line.starts_with("Rss:")) {
      use.absent -= bytes();
    }
  }
  return use;
}

std::unique_ptr<Child> Footprint::StartPlain() const {
  auto program = std::make_unique<Child>(Words{BuildPath("programs/footprint")});
  program->Ask("spin 0");
  return program;
}

std::unique_ptr<Child> Footprint::StartLinked(const std::string& settings, const Words& prefix) {
  Daemon();
  auto program = std::make_unique<Child>(prefix + Words{BuildPath("programs/footprint_linked")},
                                         Environment() + Words{"TAILFIN_SETTINGS=" + settings});
  program->Ask("spin 0");
  return program;
}

pid_t Footprint::Daemon() {
  if (!daemon_) {
    daemon_ = std::make_unique<Child>(Words{BuildPath("bin/tailfind")}, Environment());
    WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  }
  return daemon_->pid();
}

Recording Footprint::Dump(const std::string& pid) {
  MustRun({"dump", pid, "-o", Path("dump.tfin")});
  return Recording::Load(Path("dump.tfin"));
}

}  // namespace tailfin::testing
