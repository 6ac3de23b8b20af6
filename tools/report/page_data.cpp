#include "tools/report/page_data.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "format/export/json.hpp"
#include "tools/report/row_groups.hpp"
#include "tools/report/story.hpp"

namespace tailfin::report {
namespace {

namespace json = boost::json;
using analysis::CallTree;
using analysis::History;
using analysis::kRoot;
using analysis::NodeId;
using analysis::ShiftFor;
using exports::JsonText;

constexpr int kTickBits = 17;
// Losses of one cause within one thousandth of the recording are shown as one.
constexpr int kLossMergeBits = 10;

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// A JSON array in which equal objects share one place.
class DistinctObjects {
 public:
  // Gives the object's place.
  uint32_t Add(json::object object) {
    const uint32_t place = places_.Add(json::serialize(object));
    if (place == array_.size()) array_.push_back(std::move(object));
    return place;
  }
  json::array Take() { return std::move(array_); }

 private:
  analysis::Interner<std::string> places_;
  json::array array_;
};

// Gives each id its place in `order`.
std::vector<uint32_t> Places(const std::vector<uint32_t>& order, size_t ids) {
  std::vector<uint32_t> places(ids);
  for (uint32_t place = 0; place < order.size(); ++place) places[order[place]] = place;
  return places;
}

model::Nanos EndOf(const analysis::SlowestCalls::Call& call) {
  model::Nanos end = 0;
  return __builtin_add_overflow(call.start, call.duration, &end) ? INT64_MAX : end;
}

model::TimeRange RangeOf(const Side& side) {
  model::TimeRange range = side.history.range();
  for (const analysis::Loss& loss : side.losses.all()) range.Extend(loss.range);
  for (const auto& [key, vitals] : side.explainer.vitals().by_process()) range.Extend(vitals.range);
  for (const auto& call : side.calls.calls()) range.Extend({call.start, EndOf(call)});
  return range.empty() ? model::TimeRange{0, 0} : range;
}

class Encoder {
 public:
  explicit Encoder(const std::vector<Side*>& sides)
      : sides_(sides), dictionary_(sides[0]->history.dictionary()) {
    for (const Side* side : sides) {
      shift_ = std::max({shift_, side->history.shift(), ShiftFor(RangeOf(*side), kTickBits)});
    }
    for (Side* side : sides) side->history.Merge(shift_);
  }

  PageData Encode(const std::vector<analysis::Verdict>& verdicts) {
    header_["tick"] = int64_t{1} << shift_;
    PutSides();
    PutMeasures();
    PutThreads();
    PutMethods();
    PutNodes();
    PutRows();
    PutCalls();
    PutVerdicts(verdicts);
    const Side& side = *sides_.back();
    header_["story"] =
        TellStory(side, {RangeOf(side).from, shift_}, [&](const model::Process& one) {
          return process_places_.Add(DescribeProcess(one.name, one.pid));
        });
    header_["processes"] = process_places_.Take();
    return {json::serialize(header_), std::move(columns_)};
  }

 private:
  int64_t Tick(model::Nanos time, model::TimeRange range) const {
    return (time >> shift_) - (range.from >> shift_);
  }

  void PutSides() {
    json::array sides;
    for (const Side* side : sides_) {
      const model::TimeRange range = RangeOf(*side);
      sides.push_back(json::object{{"name", JsonText(side->name)},
                                   {"start", range.from / model::kMillisecond},
                                   {"ticks", Tick(range.to, range) + 1},
                                   {"losses", Losses(*side, range)},
                                   {"coverage", DescribeCoverage(side->coverage)}});
    }
    header_["sides"] = std::move(sides);
  }

  // A build has thousands of processes, so only those with the most CPU time are listed.
  static json::value DescribeCoverage(const analysis::Coverage& coverage) {
    constexpr size_t kMostProcesses = 200;
    const analysis::CpuCoverage all = coverage.All();
    if (!all.is_known) return nullptr;
    std::vector<const analysis::Coverage::Entry*> entries;
    for (const auto& [key, entry] : coverage.processes()) {
      if (entry.cpu.is_known) entries.push_back(&entry);
    }
    std::ranges::stable_sort(entries, std::greater(),
                             [](const auto* entry) { return entry->cpu.total; });
    const size_t listed = std::min(entries.size(), kMostProcesses);
    json::array lines;
    for (const auto* entry : std::span(entries).first(listed)) {
      lines.push_back(JsonText(std::to_string(entry->process.pid) + ' ' + entry->process.name +
                               ": " + entry->cpu.Describe()));
    }
    if (listed != entries.size())
      lines.push_back(JsonText("and " + std::to_string(entries.size() - listed) + " more"));
    return json::object{{"all", JsonText(all.Describe())},
                        {"warning", JsonText(coverage.Warning())},
                        {"processes", std::move(lines)}};
  }

  json::array Losses(const Side& side, model::TimeRange range) const {
    struct Sum {
      model::TimeRange range = model::TimeRange::Empty();
      uint64_t events = 0, gaps = 0;
    };
    const int merge_shift = ShiftFor(range, kLossMergeBits);
    std::map<std::pair<std::string_view, int64_t>, Sum> sums;
    for (const analysis::Loss& loss : side.losses.all()) {
      Sum& sum = sums[{loss.cause, loss.range.from >> merge_shift}];
      sum.range.Extend(loss.range);
      sum.events += loss.events;
      sum.gaps += loss.events == 0 ? 1 : 0;
    }
    json::array losses;
    for (const auto& [key, sum] : sums) {
      losses.push_back(json::object{{"from", Tick(sum.range.from, range)},
                                    {"to", Tick(sum.range.to, range) + 1},
                                    {"events", sum.events},
                                    {"gaps", sum.gaps},
                                    {"cause", JsonText(key.first)}});
    }
    return losses;
  }

  void PutMeasures() {
    is_shown_.resize(dictionary_.measures.size());
    // The JVM's own events without a stack would each be one bar in the graph.
    for (const Side* side : sides_) {
      for (const History::Row& row : side->history.rows()) {
        if (is_shown_[row.measure]) continue;
        const analysis::Measure& measure = dictionary_.measures[row.measure];
        const bool is_of_recorder = measure.name == "gc" || measure.name.starts_with("jdk.") ||
                                    measure.name.starts_with("tailfin.");
        const CallTree& tree = dictionary_.tree;
        is_shown_[row.measure] =
            !is_of_recorder || tree.parent(row.stack) != kRoot ||
            tree.method(tree.method_of(row.stack)).code != analysis::Code::kMarker;
      }
    }
    std::vector<uint32_t> order;
    for (uint32_t id = 0; id < is_shown_.size(); ++id) {
      if (is_shown_[id]) order.push_back(id);
    }
    std::sort(order.begin(), order.end(), [this](uint32_t left, uint32_t right) {
      return dictionary_.measures[left] < dictionary_.measures[right];
    });
    measure_places_ = Places(order, dictionary_.measures.size());
    json::array measures;
    const auto add = [&](const analysis::Measure& measure) {
      const char* const unit = measure.unit == model::Unit::kNanoseconds ? "ns"
                               : measure.unit == model::Unit::kBytes     ? "bytes"
                                                                         : "count";
      measures.push_back(json::object{{"name", JsonText(measure.name)},
                                      {"label", JsonText(measure.label)},
                                      {"unit", unit},
                                      {"sampled", measure.is_sampled}});
    };
    for (const uint32_t id : order) add(dictionary_.measures[id]);
    if (order.empty()) add({0, "", "None", ""});
    header_["measures"] = std::move(measures);
  }

  // In a comparison ids mean nothing, and what has the same name is the same.
  json::object DescribeProcess(const std::string& name, uint32_t pid) const {
    return {{"name", JsonText(name)}, {"pid", sides_.size() > 1 ? 0 : pid}};
  }

  void PutThreads() {
    DistinctObjects threads;
    for (const analysis::ThreadId id : dictionary_.MergeThreads()) {
      const analysis::Thread& thread = dictionary_.threads[id];
      const analysis::Process& process = dictionary_.processes[thread.process];
      const uint64_t number = thread.os_id != 0 ? thread.os_id : thread.java_id;
      thread_places_.push_back(threads.Add(
          {{"name", JsonText(thread.name)},
           {"id", sides_.size() > 1 ? 0 : number},
           {"process", process_places_.Add(DescribeProcess(process.name, process.pid))}}));
    }
    header_["threads"] = threads.Take();
  }

  void PutMethods() {
    const CallTree& tree = dictionary_.tree;
    std::vector<uint32_t> order(tree.method_count());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin() + 1, order.end(), [&](uint32_t left, uint32_t right) {
      return tree.method(left).name < tree.method(right).name;
    });
    method_places_ = Places(order, order.size());
    json::array names;
    json::object libraries;
    std::string kinds;
    for (const uint32_t id : order) {
      if (const std::string& library = tree.method(id).library; !library.empty()) {
        libraries.emplace(JsonText(library), json::array())
            .first->value()
            .as_array()
            .push_back(names.size());
      }
      names.push_back(JsonText(tree.method(id).name));
      kinds += static_cast<char>(tree.method(id).code);
    }
    header_["methods"] = std::move(names);
    header_["libraries"] = std::move(libraries);
    header_["kinds"] = JsonText(kinds);
  }

  // Siblings come in the order of their names, so that two runs of a program look alike.
  std::vector<NodeId> Preorder() const {
    const CallTree& tree = dictionary_.tree;
    std::vector<std::pair<uint32_t, NodeId>> by_name;
    for (NodeId node = 1; node < tree.node_count(); ++node) {
      by_name.emplace_back(method_places_[tree.method_of(node)], node);
    }
    std::sort(by_name.rbegin(), by_name.rend());
    std::vector<NodeId> first_child(tree.node_count()), next_sibling(tree.node_count());
    for (const auto& [place, node] : by_name) {
      next_sibling[node] = std::exchange(first_child[tree.parent(node)], node);
    }
    std::vector<NodeId> order;
    for (std::vector<NodeId> waiting{kRoot}; !waiting.empty();) {
      const NodeId node = order.emplace_back(waiting.back());
      waiting.pop_back();
      for (const NodeId next : {next_sibling[node], first_child[node]}) {
        if (next != kRoot) waiting.push_back(next);
      }
    }
    return order;
  }

  void PutNodes() {
    const CallTree& tree = dictionary_.tree;
    const std::vector<NodeId> order = Preorder();
    node_places_ = Places(order, order.size());
    for (const NodeId node : order) AppendVarint(method_places_[tree.method_of(node)], columns_);
    for (size_t place = 1; place < order.size(); ++place) {
      uint32_t returns = 0;
      for (NodeId node = order[place - 1]; node != tree.parent(order[place]); ++returns) {
        node = tree.parent(node);
      }
      AppendVarint(returns, columns_);
    }
    header_["nodeCount"] = order.size();
  }

  void PutRows() {
    json::array series;
    std::string ticks, spans, nodes, groups, counts, weights;
    RowGroups row_groups(dictionary_, method_places_);
    for (size_t side = 0; side < sides_.size(); ++side) {
      const std::vector<History::Row>& rows = sides_[side]->history.rows();
      const model::TimeRange range = RangeOf(*sides_[side]);
      for (auto row = rows.begin(); row != rows.end();) {
        const auto first = row;
        if (!is_shown_[row->measure]) {
          ++row;
          continue;
        }
        for (int64_t last_tick = 0;
             row != rows.end() && row->measure == first->measure && row->thread == first->thread;
             ++row) {
          const int64_t tick = Tick(row->time, range);
          AppendVarint(tick - std::exchange(last_tick, tick), ticks);
          AppendVarint(Tick(row->end, range) - tick, spans);
          AppendVarint(node_places_[row->stack], nodes);
          AppendVarint(row_groups.PlaceOf(*row), groups);
          AppendVarint(row->count, counts);
          AppendVarint(row->weight, weights);
        }
        series.push_back(json::object{{"side", side},
                                      {"measure", measure_places_[first->measure]},
                                      {"thread", thread_places_[first->thread]},
                                      {"rows", row - first}});
      }
    }
    for (const std::string* column : {&ticks, &spans, &nodes, &groups, &counts, &weights})
      columns_ += *column;
    header_["groups"] = row_groups.Take();
    header_["series"] = std::move(series);
  }

  // A comparison has none, since its sides have different axes of time.
  void PutCalls() {
    const Side& side = *sides_[0];
    std::vector<analysis::SlowestCalls::Call> calls;
    if (sides_.size() == 1) calls = side.calls.calls();
    std::ranges::sort(calls, [](const auto& left, const auto& right) {
      return std::pair(left.start, right.duration) < std::pair(right.start, left.duration);
    });
    const auto origin = static_cast<uint64_t>(RangeOf(side).from >> shift_) << shift_;
    json::array items;
    for (const auto& call : calls) {
      items.push_back(json::object{{"start", call.start - origin},
                                   {"duration", call.duration},
                                   {"thread", thread_places_[call.thread]},
                                   {"method", method_places_[call.method]},
                                   {"outcome", JsonText(call.outcome)}});
    }
    header_["calls"] = std::move(items);
    header_["callCount"] = side.calls.count();
  }

  void PutVerdicts(const std::vector<analysis::Verdict>& verdicts) {
    constexpr std::array kOutcomes{"passed", "undecided", "failed", "failed"};
    json::array items;
    for (const analysis::Verdict& verdict : verdicts) {
      items.push_back(json::object{{"rule", JsonText(verdict.rule)},
                                   {"outcome", kOutcomes.at(static_cast<size_t>(verdict.outcome))},
                                   {"detail", JsonText(verdict.detail)}});
    }
    header_["verdicts"] = std::move(items);
  }

  const std::vector<Side*>& sides_;
  const analysis::Dictionary& dictionary_;
  int shift_ = 0;
  // By the dictionary's ids: the page's.
  std::vector<uint32_t> measure_places_, thread_places_, method_places_, node_places_;
  DistinctObjects process_places_;
  std::vector<bool> is_shown_;  // By measure.
  json::object header_;
  std::string columns_;
};

}  // namespace

PageData EncodePageData(const std::vector<Side*>& sides,
                        const std::vector<analysis::Verdict>& verdicts) {
  return Encoder(sides).Encode(verdicts);
}

}  // namespace tailfin::report
