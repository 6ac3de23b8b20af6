// The ready tables of `tailfin view`. A view is a file in views/ that registers itself.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "format/model/sink.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

struct ViewOptions {
  NamePattern method;                 // --method
  std::string measure;                // --by; empty for the first that the recording has.
  std::optional<bool> hides_idle;     // --idle
  std::vector<std::string> group_by;  // Only for a view that heeds it by itself.
};

class View {
 public:
  virtual ~View() = default;
  virtual model::Sink& sink() = 0;
  // After the sink has finished. The rows that matter most come first.
  virtual Table MakeTable() const = 0;
  // What a reader of the table has to know, if anything.
  virtual std::string Note() const { return ""; }
};

struct ViewInfo {
  const char* name;
  const char* summary;
  // Shown when there are no rows.
  const char* if_empty;
  // The setting that records what the view needs, as Advice knows it; empty if there is none.
  std::string_view setting;
  // Those of ViewOptions that it heeds. Another is refused.
  std::string_view options = "--method";
  std::unique_ptr<View> (*make)(const ViewOptions& options) = nullptr;
};

inline std::map<std::string, ViewInfo>& Views() {
  static std::map<std::string, ViewInfo> views;
  return views;
}

// V is made from ViewOptions, which outlive it.
template <class V>
struct ViewRegistration {
  explicit ViewRegistration(ViewInfo info) noexcept {
    info.make = [](const ViewOptions& options) -> std::unique_ptr<View> {
      return std::make_unique<V>(options);
    };
    Views().emplace(info.name, info);
  }
};

}  // namespace tailfin::analysis
