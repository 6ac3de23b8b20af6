#include "daemon/features/jdk_events/selection.hpp"

#include <algorithm>

#include "common/settings/pattern.hpp"
#include "common/settings/settings.hpp"
#include "format/wire/jdk_events.hpp"

namespace tailfin::daemon {
namespace {

constexpr std::string_view kJvmInformation = "jdk.JVMInformation";

}  // namespace

JdkEventSelection::JdkEventSelection(const settings::Settings& settings, bool has_agent)
    : left_out_(wire::kSecretJdkEvents.begin(), wire::kSecretJdkEvents.end()),
      application_events_(has_agent ? "!*" : settings.events) {
  const auto leave_out = [&](bool applies, std::initializer_list<std::string_view> types) {
    if (applies) left_out_.insert(left_out_.end(), types);
  };
  if (has_agent || settings.cpu_interval != 0) {
    left_out_.insert(left_out_.end(), wire::kJdkSampleEvents.begin(), wire::kJdkSampleEvents.end());
  }
  if (!has_agent) return;
  leave_out(true,
            {kJvmInformation, "jdk.ThreadStart", "jdk.ThreadEnd", "jdk.ClassLoadingStatistics",
             "jdk.CompilerStatistics", "jdk.BooleanFlag", "jdk.IntFlag", "jdk.UnsignedIntFlag",
             "jdk.LongFlag", "jdk.UnsignedLongFlag", "jdk.DoubleFlag"});
  leave_out(settings.lock_threshold.has_value(), {"jdk.JavaMonitorEnter", "jdk.ThreadPark"});
  leave_out(settings.alloc_interval != 0,
            {"jdk.ObjectAllocationSample", "jdk.ObjectAllocationInNewTLAB",
             "jdk.ObjectAllocationOutsideTLAB"});
  leave_out(settings.leaks, {"jdk.OldObjectSample"});
  leave_out(!settings.trace.empty(), {"jdk.MethodTrace"});
}

bool JdkEventSelection::Has(const std::string& type) const {
  if (!type.starts_with("jdk.")) return settings::MatchesPattern(application_events_, type);
  return std::ranges::find(left_out_, type) == left_out_.end();
}

void WithholdArguments(const model::Constants& constants, model::Batch& batch) {
  const auto is_information = [&](const model::EventTable& table) {
    return constants.types[table.type].name == kJvmInformation;
  };
  if (std::ranges::none_of(batch.tables, is_information)) return;
  model::Strings kept;
  for (model::EventTable& table : batch.tables) {
    const std::vector<model::Field>& fields = constants.types[table.type].fields;
    for (size_t index = 0; index < fields.size(); ++index) {
      const model::Field& field = fields[index];
      if (field.kind != model::FieldKind::kString) continue;
      const bool is_secret =
          is_information(table) && field.name != "jvmName" && field.name != "jvmVersion";
      for (uint64_t& cell : table.columns[model::kFirstField + index]) {
        cell = is_secret || cell == 0 ? 0 : kept.Add(batch.strings[cell]);
      }
    }
  }
  batch.strings = std::move(kept);
}

}  // namespace tailfin::daemon
