// What is kept of the JVM's own events: nothing secret, and nothing that Tailfin records itself.
#pragma once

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

  bool Has(const std::string& type) const;

 private:
  std::vector<std::string_view> left_out_;
  std::string application_events_;  // A pattern.
};

// Makes the JVM's arguments null, and takes them out of the batch's strings.
void WithholdArguments(const model::Constants& constants, model::Batch& batch);

}  // namespace tailfin::daemon
