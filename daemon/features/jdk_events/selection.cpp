#include "daemon/features/jdk_events/selection.hpp"

#include <algorithm>
#include <set>
#include <span>
#include <sstream>

#include "common/settings/pattern.hpp"
#include "common/settings/settings.hpp"
#include "format/jfr/companion.hpp"
#include "format/model/type_facts.hpp"
#include "format/wire/jdk_events.hpp"

namespace tailfin::daemon {
namespace {

constexpr std::string_view kJvmInformation = "jdk.JVMInformation";
constexpr std::string_view kAgentsThread = "tailfin-worker";

// The agent goes by the classes that the blocker extends. An event names only the blocker's own
// class, which may be the application's, but its stack shows whose code parked.
bool IsParkForLock(const model::Constants& constants, const model::Class& blocker,
                   const model::Stack& stack) {
  constexpr std::string_view kLocks = "java.util.concurrent.locks.";
  constexpr size_t kFramesOfPark = 8;
  if (blocker.name.empty() || blocker.name.ends_with("$ConditionObject") ||
      blocker.name == "java.util.concurrent.CountDownLatch$Sync") {
    return false;
  }
  if (blocker.name.starts_with(kLocks) ||
      blocker.name.starts_with("java.util.concurrent.Semaphore$")) {
    return true;
  }
  const auto frames = std::span(stack.frames).first(std::min(stack.frames.size(), kFramesOfPark));
  return std::ranges::any_of(frames, [&](model::Id frame) {
    return constants.FrameName(frame).starts_with(std::string(kLocks) + "AbstractQueued");
  });
}

std::optional<size_t> FieldWithKind(const model::EventType& type, std::string_view name,
                                    model::FieldKind kind) {
  const auto field = type.FindField(name);
  return field && type.fields[*field].kind == kind ? field : std::nullopt;
}

// The ids by which a type of settings names the JDK's samples. Empty for any other type.
std::set<uint64_t> IdsOfSampleTypes(const model::EventType& settings) {
  const std::string* const names = model::FindFact(settings, jfr::kTypeNamesFact);
  std::istringstream lines(names != nullptr ? *names : "");
  std::set<uint64_t> ids;
  std::string name;
  for (uint64_t id = 0; lines >> id >> name;) {
    if (std::ranges::count(wire::kJdkSampleEvents, name) != 0) ids.insert(id);
  }
  return ids;
}

template <class IsUnwanted>
void RemoveRows(model::EventTable& table, const IsUnwanted& is_unwanted) {
  size_t kept = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (is_unwanted(row)) continue;
    for (model::Column& column : table.columns) column[kept] = column[row];
    ++kept;
  }
  for (model::Column& column : table.columns) column.resize(kept);
}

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
             "jdk.CompilerStatistics", "jdk.ExceptionStatistics", "jdk.BooleanFlag", "jdk.IntFlag",
             "jdk.UnsignedIntFlag", "jdk.LongFlag", "jdk.UnsignedLongFlag", "jdk.DoubleFlag"});
  lock_threshold_ = settings.lock_threshold;
  leave_out(settings.alloc_interval != 0,
            {"jdk.ObjectAllocationSample", "jdk.ObjectAllocationInNewTLAB",
             "jdk.ObjectAllocationOutsideTLAB"});
  leave_out(settings.exceptions, {"jdk.JavaExceptionThrow"});
  leave_out(settings.leaks, {"jdk.OldObjectSample"});
  leave_out(!settings.trace.empty(), {"jdk.MethodTrace"});
}

bool JdkEventSelection::Has(const std::string& type, model::Nanos duration) const {
  if (lock_threshold_ && duration >= *lock_threshold_ && type == "jdk.JavaMonitorEnter")
    return false;
  if (!type.starts_with("jdk.")) return settings::MatchesPattern(application_events_, type);
  return std::ranges::find(left_out_, type) == left_out_.end();
}

void JdkEventSelection::RemoveUnwanted(const model::Constants& constants,
                                       model::Batch& batch) const {
  const auto is_agents = [&](uint64_t thread) {
    return constants.threads[static_cast<model::Id>(thread)].java_name == kAgentsThread;
  };
  for (model::EventTable& table : batch.tables) {
    const model::EventType& type = constants.types[table.type];
    const auto subject = FieldWithKind(type, "thread", model::FieldKind::kThread);
    const auto blocker = lock_threshold_ && type.name == "jdk.ThreadPark"
                             ? FieldWithKind(type, "parkedClass", model::FieldKind::kClass)
                             : std::nullopt;
    // Where the samples are Tailfin's, JFR's settings would tell readers that there are none.
    const auto named_type = FieldWithKind(type, "id", model::FieldKind::kLong);
    const std::set<uint64_t> sample_types = named_type && !Has("jdk.ExecutionSample", 0)
                                                ? IdsOfSampleTypes(type)
                                                : std::set<uint64_t>();
    RemoveRows(table, [&](size_t row) {
      if (named_type && sample_types.contains(table.field(*named_type, row))) return true;
      // The agent's thread starts JFR, so it also writes events about the whole JVM. Those have no
      // stack.
      if (table.stack(row) != model::kNone && is_agents(table.thread(row))) return true;
      if (subject && is_agents(table.field(*subject, row))) return true;
      return blocker && table.duration(row) >= *lock_threshold_ &&
             IsParkForLock(constants,
                           constants.classes[static_cast<model::Id>(table.field(*blocker, row))],
                           constants.stacks[table.stack(row)]);
    });
  }
  std::erase_if(batch.tables, [](const model::EventTable& table) { return table.rows() == 0; });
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
