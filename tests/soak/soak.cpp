// Twenty workers and a daemon on a small disk, with random faults. docs/faults.md lists the checks.
#include <fmt/format.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <mutex>
#include <random>
#include <regex>
#include <thread>

#include "common/base/command_line/command_line.hpp"
#include "common/process/procfs.hpp"
#include "format/model/time.hpp"
#include "format/wire/link.hpp"
#include "proto/control.pb.h"
#include "tests/bench/scoreboard.hpp"
#include "tests/soak/ledger.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/small_disk.hpp"

namespace tailfin::soak {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using namespace testing;
using Clock = std::chrono::steady_clock;

constexpr size_t kWorkers = 20, kJvms = 6;
constexpr uint64_t kBudget = 12 << 20, kDiskSize = 64 << 20;
// The daemon is killed in this first part of the run. A leak has the rest to show itself.
constexpr double kShareWithDaemonKills = 0.45;

struct Flags {
  std::string prefix = BuildPath("");
  std::optional<int64_t> duration;
  uint64_t seed = std::random_device()();
};

struct Worker {
  std::unique_ptr<Child> process;
  std::string count_path;
  bool is_sampled = false;
  uint64_t last_count = 0;
  Clock::time_point last_progress = Clock::now();

  uint64_t Count() const {
    uint64_t count = 0;
    ReadWholeFile(count_path).value().copy(reinterpret_cast<char*>(&count), sizeof count);
    return count;
  }
};

class Soak {
 public:
  explicit Soak(const Flags& flags)
      : duration_(flags.duration.value_or(30 * 60 * model::kSecond)), random_(flags.seed) {
    for (const char* part : {"bin", "lib"})
      fs::copy(fs::path(flags.prefix) / part, box_.Path(part),
               fs::copy_options::copy_symlinks | fs::copy_options::recursive);
    fs::copy(BuildPath("soak"), box_.Path("soak"));
  }

  void Run() {
    StartDaemon();
    for (size_t place = 0; place < kWorkers; ++place) StartWorker(place);
    const std::jthread watchman([this](const std::stop_token& stop) { WatchDisk(stop); });
    began_ = Clock::now();
    for (auto next_report = began_; Progress() < 1; std::this_thread::sleep_for(1s)) {
      Misbehave();
      CheckWorkersRun();
      NoteMemory();
      Require(most_bytes_ <= kBudget,
              fmt::format("{} bytes exceed the budget", most_bytes_.load()));
      if (Clock::now() < next_report) continue;
      next_report += 1min;
      Report();
    }
    SetDiskFull(false);
    for (size_t place = 0; place < kWorkers; ++place) EndWorker(place, false);
    Report();
    CheckMemoryIsFlat();
    Require(ledger_.dropped > 0 && daemon_kills_ > 0, "the run was too short to meet its faults");
    EndDaemon(SIGTERM);
  }

 private:
  static void Require(bool holds, const std::string& fault) {
    if (!holds) throw Error(fault, ExitStatus::kCheckFailed);
  }

  double Progress() const {
    return std::chrono::duration<double>(Clock::now() - began_) / duration_;
  }
  bool OneIn(uint64_t count) { return random_() % count == 0; }
  Words Command(const Words& arguments) const {
    return Words{box_.Path("bin/tailfin")} + arguments;
  }
  std::string Tailfin(const Words& arguments) const {
    return bench::MustRun(Command(arguments), box_.Environment());
  }

  // Called once a second. The first and the last worker live to the end, to show leaks.
  void Misbehave() {
    if (Clock::now() >= next_disk_change_) {
      SetDiskFull(!is_disk_full_);
      next_disk_change_ = Clock::now() + std::chrono::seconds(is_disk_full_ ? 5 + random_() % 15
                                                                            : 10 + random_() % 40);
    }
    const size_t place = 1 + random_() % (kWorkers - 2);
    if (Progress() < kShareWithDaemonKills && OneIn(10)) {
      // On a disk that has just been full, a new process may have no trace for a gap to be marked
      // in.
      const bool both_die = !is_disk_full_ && Clock::now() > disk_freed_ + 3s && OneIn(2);
      EndDaemon(OneIn(4) ? SIGTERM : SIGKILL);
      ++daemon_kills_;
      std::this_thread::sleep_for(std::chrono::milliseconds(random_() % 2000));
      const pid_t pid = workers_[place].process->pid();
      if (both_die) Kill(workers_[place]);
      StartDaemon();
      if (both_die) {
        ledger_.Add(Audit(workers_[place], pid, {.may_have_gap = true}));
        StartWorker(place);
      }
    } else if (OneIn(4)) {
      EndWorker(place, !OneIn(3));
      StartWorker(place);
    } else if (OneIn(4)) {
      const Worker& worker = workers_[random_() % kWorkers];
      Audit(worker, worker.process->pid(), {});
    }
  }

  void StartDaemon() {
    auto daemon = std::make_unique<Child>(
        Words{box_.Path("bin/tailfind"), "--budget", std::to_string(kBudget), "--rotate", "5s"},
        box_.Environment());
    WaitUntil("the daemon listens", [&] {
      return RunCommand(Command({"daemon", "status"}), box_.Environment()).status == 0;
    });
    for (const Worker& worker : workers_) {
      if (worker.process) AwaitListed(worker);
    }
    const std::lock_guard lock(mutex_);
    daemon_ = std::move(daemon);
  }

  void AwaitListed(const Worker& worker) {
    const std::string entry = fmt::format(R"({{"pid":{},)", worker.process->pid());
    WaitUntil("a worker is listed", [&] {
      if (listing_.find(entry) == std::string::npos) listing_ = Tailfin({"ls", "--json"});
      return listing_.find(entry) != std::string::npos;
    });
  }

  void EndDaemon(int signal) {
    const std::lock_guard lock(mutex_);
    daemon_->Signal(signal);
    const Outcome outcome = std::exchange(daemon_, nullptr)->Finish();
    listing_.clear();
    Require(outcome.status == (signal == SIGKILL ? 128 + SIGKILL : 0),
            fmt::format("the daemon ended with status {}: {}", outcome.status, outcome.err));
  }

  void StartWorker(size_t place) {
    Worker& worker =
        workers_[place] = {nullptr, box_.Path(fmt::format("count-{}", place)), OneIn(2)};
    ReplaceFile(worker.count_path, std::string(sizeof(uint64_t), '\0'));
    // The small buffer lasts a few seconds of a full disk.
    const std::string settings = fmt::format(
        "--cpu {} --buffer {}", worker.is_sampled ? "10ms" : "off", OneIn(2) ? "256k" : "16M");
    Words command{box_.Path("soak/soak_worker")};
    if (place < kJvms) {
      worker.is_sampled = true;  // A JVM always has events of its own.
      command = {JdkTool("java"),
                 "-agentpath:" + box_.Path("lib/libtailfin.so"),
                 "-Xmx32m",
                 "-Xmn4m",
                 "-XX:+UseSerialGC",
                 "-XX:TieredStopAtLevel=1",
                 "-XX:-UsePerfData",
                 "-XX:ErrorFile=" + box_.Path("crash.log"),
                 "-cp",
                 box_.Path("soak"),
                 "Worker"};
    }
    worker.process =
        std::make_unique<Child>(command + Words{worker.count_path},
                                box_.Environment() + Words{"TAILFIN_SETTINGS=" + settings,
                                                           "LD_LIBRARY_PATH=" + box_.Path("lib")});
    WaitUntil("a worker has begun", [&] { return worker.Count() != 0; });
    AwaitListed(worker);
  }

  void Kill(Worker& worker) {
    const Outcome outcome = std::exchange(worker.process, nullptr)->Kill();
    Require(outcome.status == 128 + SIGKILL && outcome.out.empty() && outcome.err.empty(),
            fmt::format("a worker was harmed: status {}: {}{}", outcome.status, outcome.out,
                        outcome.err));
    ++worker_kills_;
  }

  void EndWorker(size_t place, bool kills) {
    Worker& worker = workers_[place];
    const pid_t pid = worker.process->pid();
    if (kills) {
      Kill(worker);
    } else {
      worker.process->WriteLine("stop");
      const Outcome outcome = std::exchange(worker.process, nullptr)->Finish();
      const auto sum = static_cast<int64_t>(SumAfter(worker.Count()));
      Require(outcome.status == 0 && outcome.out == fmt::format("{}\n", sum) && outcome.err.empty(),
              fmt::format("a worker was harmed: status {}: {}{}", outcome.status, outcome.out,
                          outcome.err));
    }
    ledger_.Add(Audit(worker, pid, {.is_exact = !worker.is_sampled}));
    // Each kill leaves a snapshot, and those would outlast all other history.
    static const std::regex snapshot(R"re("id":"(s\d+)")re");
    const std::string listing = Tailfin({"ls", "--json"});
    const std::sregex_iterator oldest(listing.begin(), listing.end(), snapshot);
    if (std::distance(oldest, {}) > 3)
      RunCommand(Command({"rm", oldest->str(1)}), box_.Environment());
  }

  Ledger Audit(const Worker& worker, pid_t pid, Facts facts) {
    const std::string dump = box_.Path("dump.tfin");
    facts.emitted = worker.Count();
    Tailfin({"dump", std::to_string(pid), "-o", dump});
    facts.evicted = Evicted(pid);
    ++audits_;
    try {
      return Ledger::Balance(dump, facts);
    } catch (const Error& error) {
      throw Error(fmt::format("process {}: {}", pid, error.what()), ExitStatus::kCheckFailed);
    }
  }

  // No command prints it, so this asks the daemon as the commands do.
  uint64_t Evicted(pid_t pid) const {
    control::Request request;
    request.set_version(control::VERSION_CURRENT);
    request.mutable_list();
    const Descriptor link(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    Require(wire::UseSocketIn(box_.Path("home"), wire::kControlSocket, link.get(), connect),
            "the daemon does not listen");
    auto size = static_cast<uint32_t>(request.ByteSizeLong());
    std::string bytes(reinterpret_cast<const char*>(&size), sizeof size);
    request.AppendToString(&bytes);
    send(link.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    recv(link.get(), &size, sizeof size, MSG_WAITALL);
    bytes.resize(size);
    recv(link.get(), bytes.data(), size, MSG_WAITALL);
    control::Reply reply;
    Require(reply.ParseFromString(bytes), "the daemon's reply does not parse");
    uint64_t evicted = 0;
    for (const control::Stream& stream : reply.streams()) {
      if (stream.pid() == static_cast<uint32_t>(pid)) evicted = stream.evicted_events();
    }
    return evicted;
  }

  void CheckWorkersRun() {
    for (Worker& worker : workers_) {
      const uint64_t count = worker.Count();
      if (std::exchange(worker.last_count, count) != count) worker.last_progress = Clock::now();
      // Less than a full disk lasts, so a worker that waits for the disk is found.
      if (Clock::now() - worker.last_progress < 5s) continue;
      const Outcome outcome = worker.process->Kill();
      Require(false, fmt::format("a worker stands still: status {}: {}{}", outcome.status,
                                 outcome.out, outcome.err));
    }
  }

  void SetDiskFull(bool is_full) {
    const std::lock_guard lock(mutex_);
    is_disk_full_ = is_full;
    fills_ += is_full ? 1 : 0;
    if (is_full) return;
    disk_.Free();
    disk_freed_ = Clock::now();
  }

  // On a thread of its own. The daemon stands still for each look, so that the sum is of one
  // moment.
  void WatchDisk(const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100ms)) {
      const std::lock_guard lock(mutex_);
      if (is_disk_full_) disk_.Fill();
      if (!daemon_) continue;
      daemon_->Stop();
      std::map<ino_t, uint64_t> sizes;  // A snapshot's chunks are links.
      for (const char* folder : {"home/repository", "home/snapshots"}) {
        std::error_code none_yet;
        for (const auto& entry : fs::recursive_directory_iterator(box_.Path(folder), none_yet)) {
          struct stat status {};
          if (stat(entry.path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
          sizes[status.st_ino] = status.st_size;
        }
      }
      daemon_->Signal(SIGCONT);
      uint64_t bytes = 0;
      for (const auto& [inode, size] : sizes) bytes += size;
      most_bytes_ = std::max<uint64_t>(most_bytes_, bytes);
      ++looks_;
    }
  }

  // In the first and the last third of the last daemon's life, once it has settled.
  void NoteMemory() {
    const double progress = Progress();
    if (progress < 0.55 || (progress > 0.7 && progress < 0.85)) return;
    const auto note = [&](const std::string& name, double value) {
      levels_[name][progress > 0.7 ? 1 : 0].push_back(value);
    };
    for (const auto& [name, pid] :
         {std::pair("daemon", daemon_->pid()), std::pair("JVM", workers_.front().process->pid()),
          std::pair("native worker", workers_.back().process->pid())}) {
      note(fmt::format("{}, MiB", name), bench::StatusMiB(pid, "RssAnon"));
      note(fmt::format("{}, descriptors", name),
           ListNumbers(fmt::format("/proc/{}/fd", pid)).size());
    }
  }

  void CheckMemoryIsFlat() const {
    for (const auto& [name, levels] : levels_) {
      const double early = bench::Median(levels[0]), late = bench::Median(levels[1]);
      fmt::print("{}: {:.1f}, then {:.1f}\n", name, early, late);
      Require(late <= 1.2 * early + 2, name + " grows");
    }
  }

  void Report() const {
    fmt::print(
        "{:3.0f}%: {} kills of workers, {} of the daemon, {} full disks, {} audits; at most {} of "
        "{} bytes in {} looks\n"
        "      ended workers emitted {} = {} kept + {} dropped + {} evicted + {} in marked gaps\n",
        100 * std::min(Progress(), 1.0), worker_kills_, daemon_kills_, fills_, audits_,
        most_bytes_.load(), kBudget, looks_.load(), ledger_.emitted, ledger_.kept, ledger_.dropped,
        ledger_.evicted, ledger_.in_gaps);
    fflush(stdout);
  }

  const std::chrono::nanoseconds duration_;
  std::mt19937_64 random_;
  const Sandbox box_;
  const SmallDisk disk_{box_.Path("home"), kDiskSize};
  std::array<Worker, kWorkers> workers_;
  std::string listing_;
  Clock::time_point began_, disk_freed_;
  Clock::time_point next_disk_change_ = Clock::now() + 15s;
  Ledger ledger_;
  uint64_t worker_kills_ = 0, daemon_kills_ = 0, fills_ = 0, audits_ = 0;
  std::map<std::string, std::array<std::vector<double>, 2>> levels_;

  // The main thread changes these two under the mutex, and the watchman reads them under it.
  std::mutex mutex_;
  std::unique_ptr<Child> daemon_;
  bool is_disk_full_ = false;
  // The watchman stores, and the main thread loads; they guard nothing.
  std::atomic<uint64_t> most_bytes_ = 0, looks_ = 0;
};

int Main(const Flags& flags) {
  if (!EnterMountNamespace()) throw Error("the small disk needs user namespaces; run it as root");
  fmt::print("--seed {}\n", flags.seed);
  Soak(flags).Run();
  fmt::print("Passed\n");
  return 0;
}

}  // namespace
}  // namespace tailfin::soak

int main(int argc, char** argv) {
  tailfin::soak::Flags flags;
  const auto declare = [&](tailfin::Options options) {
    options.AddDuration({"--duration", "DURATION", "How long it runs (default 30m)"},
                        flags.duration);
    options.Add({"--prefix", "FOLDER", "The install to test (default: the build)"}, flags.prefix);
    options.Add({"--seed", "N", "Repeats the choices of an earlier run"},
                [&](const std::string& text) { flags.seed = std::stoull(text); });
  };
  return tailfin::RunProgram("soak", "Records 20 processes through random faults.", argc, argv,
                             declare, [&] { return tailfin::soak::Main(flags); });
}
