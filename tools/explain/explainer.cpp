#include "tools/explain/explainer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "tools/explain/ranking.hpp"

namespace tailfin::explain {
namespace {

constexpr std::string_view kCrashType = "tailfin.FatalSignal", kErrorType = "jdk.JavaErrorThrow";

std::optional<Mark> FindAlarm(const Program& program) {
  std::optional<Mark> alarm;
  for (const Process& process : program.processes) {
    if (const std::vector<Mark>& triggers = process.vitals.triggers; !triggers.empty())
      return Mark{triggers.back().time, "the trigger " + Name(triggers.back().text)};
    const analysis::Ending& ending = process.ending;
    if (ending.is_crash || ending.has_run_out_of_memory() || ending.signal == "SIGKILL")
      alarm = Mark{ending.time != 0 ? ending.time : process.vitals.range.to, "its death"};
  }
  return alarm;
}

}  // namespace

bool Explainer::Samples::Wants(const model::EventType& type,
                               const exports::Measure& weighing) const {
  return (weighing.is_known && weighing.name != "gc") || analysis::WaitFields(type).has_waits() ||
         type.name == kCrashType || type.name == kErrorType;
}

std::vector<Program> Explainer::ListPrograms(
    const Stacks& stacks, const std::vector<Identity>& identities,
    const std::map<uint32_t, analysis::ThreadReport>& threads) const {
  std::vector<Program> programs;
  std::map<VitalsSink::Key, std::pair<size_t, size_t>> places;  // Of a program, and within it.
  std::map<std::tuple<std::string, std::string, uint32_t>, size_t> by_name;
  // A JVM has a stream from before its agent started, too.
  std::set<std::pair<std::string, uint32_t>> jvms;
  for (const auto& [key, vitals] : vitals_.by_process()) {
    if (vitals.is_jvm) jvms.emplace(vitals.process.host, vitals.process.pid);
  }
  for (const auto& [key, vitals] : vitals_.by_process()) {
    if (vitals.range.empty()) continue;
    const model::Process& process = vitals.process;
    const auto [entry, is_new] = by_name.try_emplace(
        {process.host, process.name, jvms.contains({process.host, process.pid}) ? process.pid : 0},
        programs.size());
    if (is_new) programs.push_back({dictionary_, stacks, identities, process.name});
    Program& program = programs[entry->second];
    places[key] = {entry->second, program.processes.size()};
    const auto report = threads.find(process.pid);
    program.processes.push_back({vitals, endings_.Of(process),
                                 collections_.ListHolds(process.host, process.pid, process.stream),
                                 report != threads.end() && report->second.name == process.name
                                     ? &report->second
                                     : nullptr});
    program.range.Extend(vitals.range);
  }

  // Several kinds of event may tell of the same thing in a process, and only the best counts.
  struct Source {
    Program* program = nullptr;
    Process* process = nullptr;
    std::map<std::string_view, int> best_ranks;
  };
  std::vector<Source> sources(dictionary_.processes.size());
  for (uint32_t id = 0; id < sources.size(); ++id) {
    const analysis::Process& process = dictionary_.processes[id];
    const auto place = places.find({process.host, process.pid, process.stream});
    if (place == places.end()) continue;
    sources[id].program = &programs[place->second.first];
    sources[id].process = &sources[id].program->processes[place->second.second];
  }
  std::map<std::pair<uint32_t, analysis::MeasureId>, Rows> groups;
  for (const Row& row : samples_.rows())
    groups[{dictionary_.threads[row.thread].process, row.measure}].push_back(&row);
  for (const auto& [key, rows] : groups) {
    const analysis::Measure& measure = dictionary_.measures[key.second];
    int& best = sources[key.first].best_ranks.try_emplace(measure.name, measure.rank).first->second;
    best = std::min(best, measure.rank);
  }
  for (const auto& [key, rows] : groups) {
    const analysis::Measure& measure = dictionary_.measures[key.second];
    const auto& [program, process, best_ranks] = sources[key.first];
    if (program == nullptr || measure.rank != best_ranks.at(measure.name)) continue;
    const bool is_time = measure.unit == model::Unit::kNanoseconds;
    Rows* const target = measure.name == "cpu" && is_time ? &program->cpu
                         : measure.name == "runnable"     ? &program->runnable
                         : measure.name == "alloc"        ? &program->allocations
                         : measure.name == "live"         ? &program->live
                         : measure.name == "exceptions"   ? &program->exceptions
                                                          : nullptr;
    if (target != nullptr) target->insert(target->end(), rows.begin(), rows.end());
    if (measure.name == kCrashType) process->crash_stack = rows.back()->stack;
    if (measure.name == kErrorType) process->exhaustion_stack = rows.front()->stack;
    if (!is_time || (measure.name != "wall" && best_ranks.contains("wall"))) continue;
    for (const Row* row : rows) {
      if (row->wait == analysis::kNoWait) continue;
      (program->WaitOf(*row).is_idle ? program->idle : program->waits).push_back(row);
    }
  }
  return programs;
}

void Explainer::TellOfBlindSpots(const std::vector<Program>& programs,
                                 std::vector<Finding>& findings) const {
  constexpr size_t kMostNotices = 5;
  model::TimeRange range = model::TimeRange::Empty(), lost = range;
  std::set<std::string> notices;
  bool has_waits = false, has_samples = false, has_cpu = false;
  for (const Program& program : programs) {
    range.Extend(program.range);
    has_cpu |= !program.cpu.empty();
    has_waits |= !program.waits.empty() || !program.idle.empty();
    for (const Rows* rows : {&program.waits, &program.idle})
      has_samples |= !rows->empty() && dictionary_.measures[rows->front()->measure].name == "wall";
    for (const Process& process : program.processes) {
      for (const std::string& notice : process.vitals.notices) {
        if (notices.size() < kMostNotices) notices.insert(notice);
      }
    }
  }
  for (const analysis::Loss& loss : losses_.all()) lost.Extend(loss.range);
  if (!lost.empty()) {
    findings.push_back(
        {.kind = "loss",
         .summary = fmt::format("The recording {}, so its figures may be too low: {}.",
                                losses_.Describe(), Name(losses_.all()[0].cause)),
         .when = lost,
         .evidence = {{"events", Whole(losses_.dropped())}},
         .proof = {"view losses"}});
  }
  const auto tell = [&](std::string summary) {
    findings.push_back(
        {.kind = "unseen", .summary = std::move(summary), .when = range, .proof = {"summary"}});
  };
  if (const std::string warning = coverage_.Warning(); !warning.empty()) tell(warning);
  if (!has_cpu && !coverage_.All().is_known)
    tell("The recording has no samples of CPU time, so it cannot show a hot method.");
  if (!has_waits && LengthOf(range) > kSecond)
    tell("The recording has no waits, so it cannot show what held up a thread that did not run.");
  if (has_waits && !has_samples) {
    tell(
        "The JDK records a wait when it ends, so this recording cannot show a hang or a deadlock.");
  }
  for (const std::string& notice : notices) tell("The recorder noted: " + Name(notice) + '.');
}

std::vector<Finding> Explainer::Explain() const {
  const Stacks stacks(dictionary_.tree);
  analysis::Interner<std::string> pool_names;
  std::vector<Identity> identities;
  identities.reserve(dictionary_.threads.size());
  for (const analysis::ThreadId id : dictionary_.MergeThreads())
    identities.push_back({id, pool_names.Add(analysis::PoolOf(dictionary_.threads[id].name))});
  const std::map<uint32_t, analysis::ThreadReport> threads = threads_.MakeReports();
  std::vector<Program> programs = ListPrograms(stacks, identities, threads);

  double cpu = 0;
  model::TimeRange range = model::TimeRange::Empty();
  for (const Program& program : programs) {
    cpu += Sum(program.cpu);
    range.Extend(program.range);
  }
  std::vector<Finding> findings;
  for (Program& program : programs) {
    program.alarm = FindAlarm(program);
    program.cores_of_all = cpu / std::max(LengthOf(range), 1.0);
    const size_t first = findings.size();
    for (const RuleRegistration::Rule rule : RuleRegistration::All()) rule(program, findings);
    for (Finding& finding : std::span(findings).subspan(first)) {
      // What was over before the alarm is less likely to be what the user has come for.
      if (program.alarm && !finding.when.Overlaps({program.Lately().from, INT64_MAX}))
        finding.cost /= 10;
      finding.program = &program - programs.data();
      finding.pid = program.pid();
      finding.proof.is_narrow = LengthOf(finding.when) < 0.7 * LengthOf(range);
      if (programs.size() == 1 && finding.pid != 0) continue;
      finding.summary.insert(
          0, Name(program.name) + (finding.pid != 0 ? fmt::format(" ({}): ", finding.pid) : ": "));
    }
  }
  Rank(findings);
  TellOfBlindSpots(programs, findings);
  return findings;
}

}  // namespace tailfin::explain
