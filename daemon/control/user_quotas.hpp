// Who is at the other end of a socket, and whether they have had their share of the control thread
// and its descriptors. On the control thread.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/store/repository.hpp"

namespace tailfin::daemon {

// From the kernel, as of the moment of connecting.
struct Peer {
  static Peer Of(int socket);

  pid_t pid = 0;  // 0 if it is in a pid namespace that the daemon cannot see.
  uid_t user = -1;
  uid_t owner = -1;  // Another than `user` in a container: whoever made that.
};

// The message of a refusal in the log.
inline constexpr const char* kNotRecorded = "a process is not recorded";
// Its cause while the user is in debt.
inline constexpr const char* kTooManyStarts = "its user starts too many a second";

class UserQuotas {
 public:
  enum class Channel { kClients, kAgents };
  using Ticket = std::shared_ptr<const void>;

  // Charges a user for the time until the end of the scope.
  class Meter {
   public:
    Meter(UserQuotas& quotas, uid_t owner);
    Meter(const Meter&) = delete;
    Meter& operator=(const Meter&) = delete;
    ~Meter();

   private:
    UserQuotas& quotas_;
    const uid_t owner_;
    const model::Nanos start_;
  };

  explicit UserQuotas(Repository& repository) : repository_(repository) {}

  // To be kept while the connection lasts. Throws if a guest has too many.
  Ticket AdmitConnection(uid_t owner, Channel channel);
  Meter Charge(uid_t owner) { return {*this, owner}; }
  void Charge(uid_t owner, model::Nanos cpu_time);
  // How long a guest who has kept the thread busy must now wait.
  model::Nanos Debt(uid_t owner);
  // Counts it, and logs no more than one a second for each user.
  void NoteRefusal(const Peer& peer, const std::string& message, const std::string& cause);

 private:
  struct User {
    std::map<Channel, Ticket> tickets;  // Each connection holds a copy.
    model::Nanos paid_until = 0;
    model::Nanos quiet_until = 0;
  };

  Repository& repository_;
  std::map<uid_t, User> users_;
};

}  // namespace tailfin::daemon
