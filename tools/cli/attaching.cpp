#include "tools/cli/attaching.hpp"

#include <fmt/core.h>

#include "format/wire/levels.hpp"
#include "tools/attach/hotspot.hpp"
#include "tools/attach/native_loader.hpp"
#include "tools/cli/agent_control.hpp"
#include "tools/cli/jdk_events.hpp"
#include "tools/cli/kernel_needs.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

using control::Configure;

// All but the buffer, which a process keeps.
std::string DefaultSettings() {
  std::string text;
  for (const settings::Setting& setting : settings::kSettings) {
    if (setting.help.empty() || setting.name == "buffer") continue;
    text += settings::FormatOption(setting.name, setting.get({}));
  }
  return text;
}

settings::Settings ParseOptions(const std::string& options) {
  settings::Settings settings;
  settings::ApplyOptions(options, settings);
  return settings;
}

// JFR takes samples of its own.
void Observe(DaemonClient& daemon, pid_t pid, const std::string& base, const std::string& options) {
  const bool jfr_samples = !ParseOptions(options).jdk_events.empty() && attach::IsJvm(pid);
  ConfigureWithJfr(daemon, pid, Configure::OBSERVE,
                   base + (jfr_samples ? "--cpu off " : "") + options);
}

// Gives why the process cannot have it, if it cannot.
std::optional<std::string> TryAgent(DaemonClient& daemon, pid_t pid, const std::string& options) {
  const std::string library = InstalledPath("lib/libtailfin.so");
  const bool is_jvm = attach::IsJvm(pid);
  std::optional<std::string> reason = is_jvm ? std::nullopt : attach::WhyNotLoadable(pid, library);
  attach::Delivery delivery(pid, library, daemon.home());
  if (!reason) reason = delivery.obstacle();
  if (reason) return reason;
  if (!is_jvm && !ParseOptions(options).profile.empty()) {
    Tell("--profile counts only Java code; --trace records native calls");
  }
  try {
    LoadAgent(daemon, pid, delivery, options);
  } catch (const attach::NoSafePoint& refusal) {
    const std::string preface = fmt::format("cannot attach to process {}: ", pid);
    const std::string text = refusal.what();
    return text.starts_with(preface) ? text.substr(preface.size()) : text;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(attach::kAgentDidNotStart) == std::string_view::npos)
      throw;
    for (const UnmetNeed& need : FindUnmetNeeds()) {
      if (need.stops_agent) return need.text;
    }
    throw;
  }
  try {
    // Returns with the probes in place.
    daemon.Configure(pid, Configure::RESUME, options);
  } catch (const Error&) {
    Detach(daemon, pid);
    throw;
  }
  return std::nullopt;
}

// An agent that meets a hazard as it starts stays below the level that was asked of it.
void CheckLevel(DaemonClient& daemon, pid_t pid, const std::string& options, bool must_be_full) {
  if (!wire::NeedsProbes(ParseOptions(options))) return;
  const control::Stream stream = FindStream(daemon, pid);
  if (!IsLive(stream) || stream.level() == static_cast<uint32_t>(wire::Level::kFull)) return;
  const std::string text = fmt::format(
      "the agent may not start its thread in process {}, so only samples are recorded; "
      "`tailfin print FILE --events Notice` of a dump says why",
      pid);
  if (must_be_full) throw Error(text);
  Tell(text);
}

bool IsOutsideByRule(const control::Stream& known) {
  return IsLive(known) && known.is_by_rule() && !known.has_agent();
}

}  // namespace

bool WantsAgent(pid_t pid, const std::string& settings, bool in_any_jvm) {
  const settings::Settings wanted = ParseOptions(settings);
  return wire::NeedsProbes(wanted) ||
         ((in_any_jvm || wire::NeedsAgentInJvm(wanted)) && attach::IsJvm(pid));
}

bool BeginRecording(DaemonClient& daemon, pid_t pid, const control::Stream& known,
                    const AttachOptions& options) {
  const bool is_recording = IsLive(known);
  if (options.outside && is_recording &&
      known.level() > static_cast<uint32_t>(wire::Level::kPassive)) {
    throw Error(
        fmt::format("the agent records process {0} already; `tailfin detach {0}` first", pid));
  }
  // The probes of a recording that has ended must not come back unasked.
  const std::string base = known.state() == control::Stream::DETACHED ? DefaultSettings()
                           : is_recording && !known.has_agent()       ? known.settings() + ' '
                                                                      : "";
  const bool adds_agent = is_recording && !known.has_agent() && !options.outside &&
                          (options.needs_agent || (IsOutsideByRule(known) &&
                                                   WantsAgent(pid, base + options.settings, true)));
  if (!adds_agent && (is_recording || (known.has_agent() && !options.outside))) {
    ChangeSettings(daemon, pid, Configure::RESUME, (is_recording ? "" : base) + options.settings);
    return is_recording;
  }
  if (!options.outside) {
    const std::optional<std::string> reason = TryAgent(daemon, pid, base + options.settings);
    if (!reason) {
      CheckLevel(daemon, pid, base + options.settings, options.needs_agent);
      return is_recording;
    }
    if (options.needs_agent)
      throw Error(fmt::format("process {} takes no agent: {}", pid, *reason));
    Tell(fmt::format("process {} is sampled from outside: {}", pid, *reason));
  }
  Observe(daemon, pid, is_recording ? "" : base, options.settings);
  return is_recording;
}

void Reconfigure(DaemonClient& daemon, pid_t pid, const std::string& settings) {
  const control::Stream known = FindStream(daemon, pid);
  if (IsOutsideByRule(known) && WantsAgent(pid, settings, false)) {
    BeginRecording(daemon, pid, known, {.settings = settings, .needs_agent = true});
  } else {
    ChangeSettings(daemon, pid, Configure::SET, settings);
  }
}

}  // namespace tailfin::cli
