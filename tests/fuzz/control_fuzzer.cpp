// Whatever clients and agents say, the daemon must go on, and tell a stranger nothing.
//
//   O  a request from the owner of the one process     S  a request from a stranger
//   H  the status in an agent's hello                  A  a later message from that agent
//   anything else: bytes for the control socket
#include "daemon/control/home.hpp"
#include "daemon/control/service.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/link.hpp"
#include "tests/fuzz/steps.hpp"
#include "tests/programs/rogue/fake_agent.hpp"

namespace tailfin::testing {
namespace {

constexpr uid_t kStranger = 61003;

// Keeps the daemon to this process, and to pids that no process can have.
std::string Confined(const std::string& bytes) {
  control::Request request;
  if (!request.ParseFromString(bytes)) return bytes;
  const auto confine = [](auto& part) {
    if (part.pid() != 0) part.set_pid(part.pid() == 1 ? getpid() : part.pid() | 1 << 30);
  };
  if (request.has_configure()) confine(*request.mutable_configure());
  if (request.has_flush()) confine(*request.mutable_flush());
  if (request.has_check_patterns()) confine(*request.mutable_check_patterns());
  // A rule must fit no process of this machine.
  if (request.has_add_rule())
    *request.mutable_add_rule()->mutable_selector() += " --user 4294967290";
  // It would make a socket in any folder that the input names.
  if (request.configure().action() == control::Configure::INVITE) request.clear_configure();
  return request.SerializeAsString();
}

void CheckReply(bool is_stranger, const std::string& bytes, const Descriptor& enclosure) {
  control::Reply reply;
  if (!reply.ParseFromString(bytes)) abort();
  const bool tells = enclosure || !reply.streams().empty() || !reply.snapshots().empty();
  if (is_stranger && tells) abort();
}

class Session {
 public:
  Session() {
    loop_.Serve(home_.ListenForClients(), [this](int) { return Greet(kStranger); });
  }

  // The loop gets a turn between steps.
  void Run(const std::vector<Step>& steps) {
    std::function<void(size_t)> take = [&](size_t index) {
      if (index == steps.size()) return loop_.Stop();
      loop_.Post([&, index] { take(index + 1); });
      Take(steps[index]);
    };
    loop_.Post([&] { take(0); });
    loop_.Run();
  }

 private:
  daemon::EventLoop::Greeting Greet(uid_t user) { return service_.Greet({getpid(), user, user}); }

  void Take(const Step& step) {
    if (step.letter == 'O' || step.letter == 'S') {
      const bool is_stranger = step.letter == 'S';
      Greet(is_stranger ? kStranger : geteuid())
          .handle(Confined(step.bytes), [=](const std::string& reply, Descriptor enclosure) {
            CheckReply(is_stranger, reply, enclosure);
          });
    } else if (step.letter == 'H') {
      link_ = ConnectToDaemon(folder_.path(), wire::kAgentSocket);
      agent_.Hello(link_, step.bytes);
      agent_.Publish("");
    } else if (step.letter == 'A') {
      wire::SendMessage(link_.get(), step.bytes);
    } else {
      if (!client_) client_ = ConnectToDaemon(folder_.path(), wire::kControlSocket);
      wire::SendMessage(client_.get(), step.bytes);
    }
  }

  TemporaryFolder folder_;
  FakeAgent agent_;
  Descriptor link_, client_;
  daemon::EventLoop loop_;
  daemon::Home home_{folder_.path(), false};
  daemon::Configuration configuration_{folder_.path(), {}};
  daemon::Repository repository_{folder_.path() + "/repository", {}, true};
  daemon::UserQuotas quotas_{repository_};
  daemon::RuleBook book_;
  daemon::Registry registry_{loop_, repository_, quotas_, book_, home_.ListenForAgents(), {}};
  daemon::StandingRules rules_{loop_, registry_, book_, {}};
  daemon::Service service_{{loop_, repository_, registry_, rules_, quotas_, configuration_}, true};
};

}  // namespace
}  // namespace tailfin::testing

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  static const tailfin::testing::TemporaryFolder folder;
  tailfin::daemon::LogToFile(folder.path() + "/daemon.log");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tailfin::testing::Session().Run(tailfin::testing::ParseSteps(data, size));
  return 0;
}
