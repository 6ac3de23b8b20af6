#include "tools/analysis/view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/settings/units.hpp"
#include "tools/analysis/advice.hpp"
#include "tools/analysis/grouped_view.hpp"
#include "tools/analysis/losses.hpp"
#include "tools/analysis/tee.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

constexpr size_t kRowsOnScreen = 30, kRowsOfGroup = 10;

std::string ListViews() {
  std::string list;
  for (const auto& [name, info] : analysis::Views()) {
    list += fmt::format("\n  {:<14}{}", name, info.summary);
  }
  return list;
}

std::string ViewNames() {
  std::string names;
  for (const auto& [name, info] : analysis::Views()) {
    names += fmt::format("{}{}", names.empty() ? "" : "|", name);
  }
  return names;
}

const analysis::ViewInfo& FindView(const std::string& typed) {
  std::string name = Lowercase(typed);
  std::replace(name.begin(), name.end(), '_', '-');
  const auto found = analysis::Views().find(name);
  if (found == analysis::Views().end()) throw Error("no such view; choose from" + ListViews());
  return found->second;
}

size_t ParseLimit(const std::string& text) {
  size_t limit = 0;
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data(), end, limit);
  if (parsed.ec != std::errc() || parsed.ptr != end) throw Error("give a number, or 0 for all");
  return limit == 0 ? SIZE_MAX : limit;
}

class View final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"NAME", ViewNames(), "One of the views below", true},
                [this](const std::string& name) { info_ = &FindView(name); });
    input_.Declare(options);
    options.Add({"--method", "PATTERN", "Only these methods, as in 'Parser.*'"},
                [this](const std::string& text) { options_.method = analysis::NamePattern(text); });
    options.Add({"--by", "MEASURE",
                 "What to sum: cpu, runnable, wall, elapsed, alloc, live, lock, a counter or an "
                 "event type"},
                [this](const std::string& name) {
                  options_.measure = Lowercase(name) == "leaks" ? "live" : name;
                });
    options.Add({"--idle", "show|hide",
                 "Threads that wait for work; only the view waits hides them by default"},
                [this](const std::string& text) {
                  const std::string word = Lowercase(Trim(text));
                  if (word != "show" && word != "hide") throw Error("give show or hide");
                  options_.hides_idle = word == "hide";
                });
    options.Add(
        {"--group-by", "KEY,...", "Rows for each service, host, name, container or label"},
        [this](const std::string& text) { options_.group_by = analysis::ParseGroupKeys(text); });
    options.Add({"--limit", "N",
                 "At most N rows, or 0 for all; by default 30, or 10 a group, and all with --json"},
                [this](const std::string& text) { limit_ = ParseLimit(text); });
    options.AddFlag("--json", "Print an array of objects", json_);
    options.SetExamples(
        "  tailfin view hot-methods app.tfin\n"
        "  tailfin view callers app.tfin --method HashMap.resize --by alloc\n\nViews:" +
        ListViews());
  }

  int Run() override {
    if (!options_.method.empty()) RequireHeeded("--method");
    if (!options_.measure.empty()) RequireHeeded("--by");
    if (options_.hides_idle) RequireHeeded("--idle");
    std::unique_ptr<analysis::View> view;
    if (options_.group_by.empty() || info_->options.find("--group-by") != std::string_view::npos) {
      view = info_->make(options_);
    } else {
      const size_t rows = std::exchange(limit_, SIZE_MAX).value_or(json_ ? SIZE_MAX : kRowsOfGroup);
      view = std::make_unique<analysis::GroupedView>(*info_, options_, rows);
    }
    analysis::Losses losses;
    analysis::Advice advice;
    analysis::Tee both({&view->sink(), &losses, &advice});
    input_.Read(both);
    both.Finish();

    if (input_.events() == 0 && !options_.measure.empty())
      throw Error(input_.WhyEmpty(), ExitStatus::kUsage);
    analysis::Table table = view->MakeTable();
    const size_t rows = table.rows.size();
    table.rows.resize(std::min(rows, limit_.value_or(json_ ? SIZE_MAX : kRowsOnScreen)));
    StandardOutput output;
    if (json_ || rows > 0) {
      Print(table, json_ ? analysis::TableStyle::kJson : analysis::TableStyle::kText, output);
    }
    FlushStandardOutput();  // The notes belong below the table.
    if (rows == 0) Tell(input_.events() == 0 ? input_.WhyEmpty() : WhyNoRows(advice));
    if (const std::string note = view->Note(); rows > 0 && !note.empty()) Tell(note);
    if (!limit_ && table.rows.size() < rows) {
      Tell(fmt::format("these are {} of {} rows; --limit 0 shows all", table.rows.size(), rows));
    }
    if (!losses.all().empty() && info_->name != std::string_view("losses")) {
      Tell(fmt::format("the recording {}; `tailfin view losses` says why", losses.Describe()));
    }
    return input_.status();
  }

 private:
  std::string WhyNoRows(const analysis::Advice& advice) const {
    const std::string& measure = options_.measure;
    const std::string next =
        advice.For(measure.empty() ? info_->setting : analysis::SettingOf(measure));
    return info_->if_empty + (next.empty() ? "" : "; " + next);
  }

  void RequireHeeded(std::string_view option) const {
    if (info_->options.find(option) != std::string_view::npos) return;
    throw Error(fmt::format("the view {} has no use for {}; leave it out", info_->name, option),
                ExitStatus::kUsage);
  }

  const analysis::ViewInfo* info_ = nullptr;
  Input input_;
  analysis::ViewOptions options_;
  std::optional<size_t> limit_;
  bool json_ = false;
};

const Registration<View> kView({"view", Group::kReading, 60,
                                "Show a ready table: hot methods, waits, latency, leaks, locks"});

}  // namespace
}  // namespace tailfin::cli
