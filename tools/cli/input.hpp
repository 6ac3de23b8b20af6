// The recordings that a reading verb is given, and the filters that all such verbs share.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/base/command_line/command_line.hpp"
#include "format/model/filter.hpp"

namespace tailfin {
class RecordingFile;
}

namespace tailfin::cli {

class LateSymbols;

class Input {
 public:
  // FILE and the filters. Positional arguments are taken in the order of their declaration.
  void Declare(Options options);
  // The filters and --symbols alone, for a verb that declares its own files.
  void DeclareFilters(Options options);
  // --events
  void DeclareEvents(Options options);

  // Feeds `sink` what passes the filters. The user is told of damage, and `sink` gets it as loss
  // events, which events() does not count. The caller calls Finish.
  void Read(model::Sink& sink) { Read({path_}, sink); }
  // An event that several of the files hold comes once, and so it does in files joined with `cat`.
  // `of_all_threads` also gets what --thread and --trace-id leave out, and repeats.
  void Read(const std::vector<std::string>& paths, model::Sink& sink,
            model::Sink* of_all_threads = nullptr);

  // For a verb that prints as it reads: progress must not mix with its output.
  void HideProgress() { shows_progress_ = false; }
  // As ReadOptions::strict, and without those loss events. Repeats are passed on.
  void BeStrict() { strict_ = true; }

  // Only processes with exactly these values pass from now on, where an empty one stands for none.
  void Narrow(settings::Labels values) { narrowing_ = std::move(values); }

  // The pattern of --service.
  std::string service() const {
    return std::string(settings::FindLabel(conditions_, settings::kServiceLabel));
  }
  const std::string& path() const { return path_; }

  // These cover all files read so far.
  uint64_t events() const { return events_; }
  uint64_t repeats() const { return repeats_; }
  uint64_t damaged_places() const { return damaged_places_; }
  uint64_t damaged_bytes() const { return damaged_bytes_; }
  // The verb's exit status if all else went well: 1 after damage.
  int status() const;
  // Why events() is 0, and what to try.
  std::string WhyEmpty() const;

  // For a verb whose events come from no file.
  model::Filter MakeFilter() const;

 private:
  void ReadFile(const std::string& path, const RecordingFile& file,
                const std::function<void(uint64_t offset)>& on_chunk, model::Sink& sink,
                model::Sink* of_all_threads);
  void Report(const std::string& path, const model::Damage& damage);

  std::string path_;
  std::vector<std::string> pids_, threads_, types_;
  settings::Labels conditions_, narrowing_;  // The first has patterns.
  // What the files have for the first condition's key, so that WhyEmpty can offer it.
  std::shared_ptr<std::set<std::string>> values_seen_ = std::make_shared<std::set<std::string>>();
  std::vector<std::string> symbol_sources_;
  std::shared_ptr<LateSymbols> late_symbols_;
  std::string trace_id_;
  model::TimeRange window_;
  bool shows_progress_ = true;
  bool strict_ = false;
  uint64_t events_ = 0;
  uint64_t repeats_ = 0;
  uint64_t damaged_places_ = 0;
  uint64_t damaged_bytes_ = 0;
};

}  // namespace tailfin::cli
