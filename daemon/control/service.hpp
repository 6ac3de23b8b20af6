// Answers the requests of proto/control.proto.
#pragma once

#include <functional>
#include <string>

#include "daemon/control/registry.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

// The limits that the last daemon in this home was given.
control::Retention LoadRetention(const std::string& home);
Limits ToLimits(const control::Retention& retention);

class Service {
 public:
  Service(EventLoop& loop, Repository& repository, Registry& registry, std::string home,
          control::Retention retention);

  void Handle(const std::string& bytes, const std::function<void(std::string)>& send);

 private:
  using Respond = std::function<void(const control::Reply&)>;

  void Dispatch(const control::Request& request, const Respond& respond);
  void Retain(const control::Retention& retention);
  control::Reply Status() const;
  void Configure(const control::Configure& request, model::Nanos deadline, const Respond& respond);
  void Flush(const control::Flush& request, const Respond& respond);
  void OpenSnapshot(uint64_t number, const Respond& respond);
  void Describe(const StoredStream& stream, bool with_chunks, control::Stream& message);

  EventLoop& loop_;
  Repository& repository_;
  Registry& registry_;
  const std::string home_;
  control::Retention retention_;
};

}  // namespace tailfin::daemon
