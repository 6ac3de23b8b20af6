#include "tests/support/process.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <chrono>
#include <csignal>
#include <ostream>
#include <thread>

#include "common/base/error.hpp"

namespace tailfin::testing {
namespace {

constexpr int kSilenceLimitMs = 240'000;

std::vector<char*> Pointers(const Words& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Words WithInherited(Words environment) {
  const Words given = environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    bool replaced = false;
    for (const std::string& word : given) replaced = replaced || word.starts_with(name);
    if (!replaced) environment.emplace_back(inherited);
  }
  return environment;
}

std::array<Descriptor, 2> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw SystemError("cannot make a pipe", errno);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace

Words operator+(Words left, const Words& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nout: " << outcome.out.substr(0, 4000)
                << "\nerr: " << outcome.err.substr(0, 4000);
}

Child::Child(const Words& command, const Words& environment)
    : errors_(memfd_create("stderr", MFD_CLOEXEC)) {
  auto [child_input, input] = MakePipe();
  auto [output, child_output] = MakePipe();
  const Words variables = WithInherited(environment);
  const std::vector<char*> argv = Pointers(command);
  const std::vector<char*> envp = Pointers(variables);
  signal(SIGPIPE, SIG_IGN);
  pid_ = fork();
  if (pid_ < 0) throw SystemError("cannot fork", errno);
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int inherited : {SIGPIPE, SIGINT, SIGQUIT}) signal(inherited, SIG_DFL);
    dup2(child_input.get(), STDIN_FILENO);
    dup2(child_output.get(), STDOUT_FILENO);
    dup2(errors_.get(), STDERR_FILENO);
    execvpe(argv[0], argv.data(), envp.data());
    _exit(127);
  }
  input_ = std::move(input);
  output_ = std::move(output);
}

Child::~Child() {
  if (pid_ <= 0 || !output_) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::WriteLine(const std::string& line) {
  File(Descriptor(dup(input_.get())), "the child's input").Write(line + '\n');
}

bool Child::ReadMore() {
  pollfd readable{output_.get(), POLLIN, 0};
  if (TEMP_FAILURE_RETRY(poll(&readable, 1, kSilenceLimitMs)) == 0) {
    throw Error(fmt::format("process {} hangs; it said: {}", pid_, Errors()));
  }
  std::array<char, 65536> buffer;
  const ssize_t got = TEMP_FAILURE_RETRY(read(output_.get(), buffer.data(), buffer.size()));
  if (got > 0) unread_.append(buffer.data(), got);
  return got > 0;
}

std::string Child::ReadLine() {
  while (unread_.find('\n') == std::string::npos) {
    if (!ReadMore())
      throw Error(fmt::format("process {} ended early: {}{}", pid_, unread_, Errors()));
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::string Child::Ask(const std::string& line) {
  WriteLine(line);
  return ReadLine();
}

void Child::Signal(int signal) const { kill(pid_, signal); }

void Child::Stop() const {
  Signal(SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

std::string Child::Errors() const {
  return ReadWholeFile(fmt::format("/proc/self/fd/{}", errors_.get())).value_or("");
}

Outcome Child::Finish() {
  input_ = Descriptor();
  while (ReadMore()) {
  }
  output_ = Descriptor();
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), std::move(unread_),
          Errors()};
}

Outcome Child::Kill() {
  Signal(SIGKILL);
  return Finish();
}

Outcome RunCommand(const Words& command, const Words& environment) {
  return Child(command, environment).Finish();
}

void WaitUntil(const std::string& what, const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  for (auto pause = 1ms; !condition(); pause = std::min(pause * 2, 50ms)) {
    if (std::chrono::steady_clock::now() > deadline) throw Error("gave up waiting until " + what);
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace tailfin::testing
