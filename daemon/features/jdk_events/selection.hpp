// What is kept of the JVM's own events: nothing secret, and nothing that Tailfin records itself.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/model/batch.hpp"

namespace tailfin::settings {
struct Settings;
}

namespace tailfin::daemon {

class JdkEventSelection {
 public:
  JdkEventSelection(const settings::Settings& settings, bool has_agent);

  // Asked before an event is decoded.
  bool Has(const std::string& type, model::Nanos duration) const;
  // Removes what only the whole event gives away: the parks that the agent has recorded as waits
  // for a lock, what the agent's own thread did, and the settings of samples that are left out.
  void RemoveUnwanted(const model::Constants& constants, model::Batch& batch) const;

 private:
  // The agent records the waits for locks from this length on. JFR may have shorter ones.
  std::optional<model::Nanos> lock_threshold_;
  std::vector<std::string_view> left_out_;
  std::string application_events_;  // A pattern.
};

// Makes the JVM's arguments null, and takes them out of the batch's strings.
void WithholdArguments(const model::Constants& constants, model::Batch& batch);

}  // namespace tailfin::daemon
