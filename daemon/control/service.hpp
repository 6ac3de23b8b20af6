// Answers the requests of proto/control.proto. Each sees only what its caller may use.
#pragma once

#include <functional>
#include <string>

#include "daemon/control/bulk_reader.hpp"
#include "daemon/control/configuration.hpp"
#include "daemon/control/standing_rules.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

class Service {
 public:
  struct Parts {
    EventLoop& loop;
    Repository& repository;
    Registry& registry;
    StandingRules& rules;
    UserQuotas& quotas;
    Configuration& configuration;
  };

  Service(const Parts& parts, bool is_host_wide);

  EventLoop::Greeting Greet(const Peer& peer);
  control::Status Status(uid_t caller) const;

 private:
  using Respond = std::function<void(const control::Reply&)>;
  struct Gathering;

  void Handle(const Peer& peer, const std::string& bytes, const EventLoop::Send& send);
  void Dispatch(const Peer& peer, const control::Request& request, const Respond& respond);
  control::Reply Administer(uid_t caller, const control::Request& request);
  void List(const Peer& peer, uint32_t pid, const Respond& respond);
  void Invite(uid_t caller, pid_t pid, const std::string& options);
  // Nothing if the request is for the stream of the process.
  std::optional<control::Reply> ConfigureWithoutStream(uid_t caller,
                                                       const control::Configure& request);
  void Configure(uid_t caller, const control::Configure& request, model::Nanos deadline,
                 const Respond& respond);
  void ReplyToFlush(const std::shared_ptr<Gathering>& gathering);
  void Flush(const Peer& peer, const control::Flush& request, const Respond& respond);
  void OpenSnapshot(uid_t caller, uint64_t number, const Respond& respond);
  Descriptor OpenChunk(uid_t caller, const std::string& path) const;
  // Adds to what the repository has said of the streams, and responds.
  void Complete(control::Reply& reply, const std::string& error, const Respond& respond);
  void AddState(control::Stream& message);

  EventLoop& loop_;
  Repository& repository_;
  Registry& registry_;
  StandingRules& rules_;
  UserQuotas& quotas_;
  Configuration& configuration_;
  BulkReader bulk_reader_{loop_, registry_.ingest_pool(), quotas_};
  const bool is_host_wide_;
  const model::Nanos started_ = model::Now();
};

}  // namespace tailfin::daemon
