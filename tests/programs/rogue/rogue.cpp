// Treats the daemon in TAILFIN_HOME badly, as each line of its input says, and answers with a line.
#include <linux/sched.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <iostream>
#include <list>
#include <map>
#include <random>
#include <thread>

#include "format/wire/link.hpp"
#include "proto/control.pb.h"
#include "tests/programs/rogue/fake_agent.hpp"

namespace tailfin::testing {
namespace {

std::list<Descriptor> sockets;
std::list<FakeAgent> agents;

const Descriptor& Connect(const char* name) {
  return sockets.emplace_back(ConnectToDaemon(wire::DefaultHome(), name));
}

FakeAgent& Join() {
  agents.emplace_back().Hello(Connect(wire::kAgentSocket));
  return agents.back();
}

// Gives the descriptor that comes with the reply.
Descriptor Call(control::Request request) {
  request.set_version(control::VERSION_CURRENT);
  const auto size = static_cast<uint32_t>(request.ByteSizeLong());
  const Descriptor socket = ConnectToDaemon(wire::DefaultHome(), wire::kControlSocket);
  wire::SendMessage(socket.get(), BytesOf(size) + request.SerializeAsString());
  pollfd reply{socket.get(), POLLIN, 0};
  poll(&reply, 1, -1);
  return Descriptor(wire::ReceiveMessage(socket.get()).descriptor);
}

// Each round is drained before the next.
int64_t WriteRubbish(const std::string& rounds) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): a test must repeat.
  FakeAgent& agent = Join();
  control::Request flush;
  flush.mutable_flush()->set_pid(getpid());
  Call(flush);
  const auto scribble = [&](void* start, size_t size, int bytes) {
    while (bytes-- > 0) static_cast<char*>(start)[random() % size] = static_cast<char>(random());
  };
  for (int round = 0; round < std::stoi(rounds); ++round) {
    std::string records;
    while (records.size() < 4096) {
      records += Record(random() % 40, {random() % 40, random() % 4, random(), random() % 9});
    }
    agent.Publish(records);
    const wire::Mapping& layout = agent.layout();
    scribble(layout.block(0), 256, 2);
    scribble(&layout.span(0), layout.span_count() * sizeof(wire::SpanState), round % 2);
    scribble(layout.OpenSlot(wire::Area::kSlots, 0), 256, 8);
    scribble(&layout.header(), sizeof(wire::Header), 8);
    wire::SendMessage(sockets.back().get(), records.substr(0, random() % 100 + 1));
    Call(flush);
  }
  return 0;
}

int64_t DefineWithoutEnd(const std::string& count) {
  FakeAgent& agent = Join();
  for (int id = 1; id <= std::stoi(count); ++id) {
    const std::string record =
        DefinitionRecord(wire::Artifact::kString, id, {}, {std::string(16000, 'x')});
    while (!agent.Publish(record)) usleep(100);
  }
  return 0;
}

// Rings without a pause and with nothing to drain, from now until the process ends.
int64_t RingWithoutEnd(const std::string& /*nothing*/) {
  const wire::Mapping& layout = Join().layout();
  std::thread([&layout] {
    for (;;) {
      layout.header().doorbell = layout.doorbell_level();
      syscall(SYS_futex, &layout.header().doorbell, FUTEX_WAKE, 1);
    }
  }).detach();
  return 0;
}

int64_t HoldConnections(const std::string& count) {
  for (int left = std::stoi(count); left > 0; --left) {
    Connect(wire::kAgentSocket);
    wire::SendMessage(Connect(wire::kControlSocket).get(), "\x10");  // Part of a size.
  }
  return 0;
}

int64_t OpenChunk(const std::string& path) {
  control::Request request;
  request.set_open_chunk(path);
  return Call(request) ? 1 : 0;
}

// Keeps a socket that a child has connected, and gives the pid of that child, which has ended.
int64_t KeepSocketOfTheDead(const std::string& /*nothing*/) {
  const Descriptor& socket = sockets.emplace_back(::socket(AF_UNIX, SOCK_SEQPACKET, 0));
  const pid_t child = fork();
  if (child == 0) {
    _exit(wire::UseSocketIn(wire::DefaultHome(), wire::kAgentSocket, socket.get(), connect) ? 0
                                                                                            : 1);
  }
  return waitpid(child, nullptr, 0);
}

int64_t HelloOnLastSocket(const std::string& /*nothing*/) {
  return agents.emplace_back().Hello(sockets.back()) ? 1 : 0;
}

// `rogue PID COMMAND...` runs the command under that pid.
int RunWithPid(char** arguments) {
  pid_t pid = std::stoi(arguments[1]);
  clone_args options{};
  options.exit_signal = SIGCHLD;
  options.set_tid = reinterpret_cast<uint64_t>(&pid);
  options.set_tid_size = 1;
  const int64_t child = syscall(SYS_clone3, &options, sizeof options);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(arguments[2], arguments + 2);
    _exit(127);
  }
  std::cout << (child < 0 ? "denied" : "started") << std::endl;
  return waitpid(pid, nullptr, 0) == pid ? 0 : 1;
}

}  // namespace
}  // namespace tailfin::testing

int main(int argc, char** argv) try {
  using namespace tailfin::testing;
  if (argc > 2) return RunWithPid(argv);
  const std::map<std::string, std::function<int64_t(const std::string&)>> commands = {
      {"rubbish", WriteRubbish}, {"define", DefineWithoutEnd},  {"hold", HoldConnections},
      {"open", OpenChunk},       {"keep", KeepSocketOfTheDead}, {"hello", HelloOnLastSocket},
      {"ring", RingWithoutEnd}};
  for (std::string line; std::getline(std::cin, line);) {
    const auto [command, argument] = tailfin::SplitAt(' ', line);
    std::cout << commands.at(std::string(command))(std::string(argument)) << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
