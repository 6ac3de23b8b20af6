#include "tools/report/page_data.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "format/export/cells.hpp"

namespace tailfin::report {
namespace {

using analysis::CallTree;
using analysis::kRoot;
using analysis::NodeId;
using exports::JsonString;
using List = std::vector<std::string>;

constexpr int kTickBits = 17;
// Losses of one cause within one thousandth of the recording are shown as one.
constexpr int kLossMergeBits = 10;

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

std::string JsonArray(const List& items) { return fmt::format("[{}]", fmt::join(items, ",")); }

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
    Put("tick", fmt::to_string(int64_t{1} << shift_));
    PutSides();
    PutMeasures();
    PutThreads();
    PutMethods();
    PutNodes();
    PutRows();
    PutCalls();
    PutVerdicts(verdicts);
    return {fmt::format("{{{}}}", fmt::join(members_, ",\n")), std::move(columns_)};
  }

 private:
  void Put(std::string_view key, std::string_view json) {
    members_.push_back(fmt::format("\"{}\":{}", key, json));
  }

  int64_t Tick(model::Nanos time, model::TimeRange range) const {
    return (time >> shift_) - (range.from >> shift_);
  }

  void PutSides() {
    List sides;
    for (const Side* side : sides_) {
      const model::TimeRange range = RangeOf(*side);
      sides.push_back(fmt::format(R"({{"name":{},"start":{},"ticks":{},"losses":{}}})",
                                  JsonString(side->name), range.from / model::kMillisecond,
                                  Tick(range.to, range) + 1, Losses(*side, range)));
    }
    Put("sides", JsonArray(sides));
  }

  std::string Losses(const Side& side, model::TimeRange range) const {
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
    List losses;
    for (const auto& [key, sum] : sums) {
      losses.push_back(fmt::format(R"({{"from":{},"to":{},"events":{},"gaps":{},"cause":{}}})",
                                   Tick(sum.range.from, range), Tick(sum.range.to, range) + 1,
                                   sum.events, sum.gaps, JsonString(key.first)));
    }
    return JsonArray(losses);
  }

  void PutMeasures() {
    std::set<uint32_t> used;
    for (const Side* side : sides_) {
      for (const History::Row& row : side->history.rows()) used.insert(row.measure);
    }
    std::vector<uint32_t> order(used.begin(), used.end());
    std::sort(order.begin(), order.end(), [this](uint32_t left, uint32_t right) {
      return dictionary_.measures[left] < dictionary_.measures[right];
    });
    measure_places_ = Places(order, dictionary_.measures.size());
    List measures;
    const auto add = [&](const analysis::Measure& measure) {
      const bool is_time = measure.unit == model::Unit::kNanoseconds;
      measures.push_back(fmt::format(R"({{"label":{},"unit":"{}","sampled":{}}})",
                                     JsonString(measure.label),
                                     is_time                               ? "ns"
                                     : measure.unit == model::Unit::kBytes ? "bytes"
                                                                           : "count",
                                     measure.is_sampled));
    };
    for (const uint32_t id : order) add(dictionary_.measures[id]);
    if (order.empty()) add({0, "", "None", ""});
    Put("measures", JsonArray(measures));
  }

  // In a comparison ids mean nothing, and what has the same name is the same.
  void PutThreads() {
    const bool by_name = sides_.size() > 1;
    analysis::Interner<std::string> processes;
    analysis::Interner<std::string> threads;
    std::vector<uint32_t> process_places;
    for (uint32_t id = 0; id < dictionary_.processes.size(); ++id) {
      const analysis::Process& process = dictionary_.processes[id];
      process_places.push_back(processes.Add(fmt::format(
          R"({{"name":{},"pid":{}}})", JsonString(process.name), by_name ? 0 : process.pid)));
    }
    for (uint32_t id = 0; id < dictionary_.threads.size(); ++id) {
      const analysis::Thread& thread = dictionary_.threads[id];
      const uint64_t number = thread.os_id != 0 ? thread.os_id : thread.java_id;
      thread_places_.push_back(
          threads.Add(fmt::format(R"({{"name":{},"id":{},"process":{}}})", JsonString(thread.name),
                                  by_name ? 0 : number, process_places[thread.process])));
    }
    for (const auto& [key, interner] :
         {std::pair("processes", &processes), {"threads", &threads}}) {
      List items;
      for (uint32_t id = 0; id < interner->size(); ++id) items.push_back((*interner)[id]);
      Put(key, JsonArray(items));
    }
  }

  void PutMethods() {
    const CallTree& tree = dictionary_.tree;
    std::vector<uint32_t> order(tree.method_count());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin() + 1, order.end(), [&](uint32_t left, uint32_t right) {
      return tree.method(left).name < tree.method(right).name;
    });
    method_places_ = Places(order, order.size());
    List names;
    std::string kinds;
    for (const uint32_t id : order) {
      names.push_back(JsonString(tree.method(id).name));
      kinds += static_cast<char>(tree.method(id).code);
    }
    Put("methods", JsonArray(names));
    Put("kinds", JsonString(kinds));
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
    Put("nodeCount", fmt::to_string(order.size()));
  }

  void PutRows() {
    List series;
    std::string ticks, nodes, counts, weights;
    for (size_t side = 0; side < sides_.size(); ++side) {
      const std::vector<History::Row>& rows = sides_[side]->history.rows();
      const model::TimeRange range = RangeOf(*sides_[side]);
      for (auto row = rows.begin(); row != rows.end();) {
        const auto first = row;
        for (int64_t last_tick = 0;
             row != rows.end() && row->measure == first->measure && row->thread == first->thread;
             ++row) {
          const int64_t tick = Tick(row->time, range);
          AppendVarint(tick - std::exchange(last_tick, tick), ticks);
          AppendVarint(node_places_[row->stack], nodes);
          AppendVarint(row->count, counts);
          AppendVarint(row->weight, weights);
        }
        series.push_back(fmt::format(R"({{"side":{},"measure":{},"thread":{},"rows":{}}})", side,
                                     measure_places_[first->measure], thread_places_[first->thread],
                                     row - first));
      }
    }
    for (const std::string* column : {&ticks, &nodes, &counts, &weights}) columns_ += *column;
    Put("series", JsonArray(series));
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
    List items;
    for (const auto& call : calls) {
      items.push_back(
          fmt::format(R"({{"start":{},"duration":{},"thread":{},"method":{},"outcome":{}}})",
                      call.start - origin, call.duration, thread_places_[call.thread],
                      method_places_[call.method], JsonString(call.outcome)));
    }
    Put("calls", JsonArray(items));
    Put("callCount", fmt::to_string(side.calls.count()));
  }

  void PutVerdicts(const std::vector<analysis::Verdict>& verdicts) {
    constexpr std::array kOutcomes{"passed", "undecided", "failed", "failed"};
    List items;
    for (const analysis::Verdict& verdict : verdicts) {
      items.push_back(fmt::format(
          R"({{"rule":{},"outcome":"{}","detail":{}}})", JsonString(verdict.rule),
          kOutcomes.at(static_cast<size_t>(verdict.outcome)), JsonString(verdict.detail)));
    }
    Put("verdicts", JsonArray(items));
  }

  const std::vector<Side*>& sides_;
  const analysis::Dictionary& dictionary_;
  int shift_ = 0;
  // By the dictionary's ids: the page's.
  std::vector<uint32_t> measure_places_, thread_places_, method_places_, node_places_;
  List members_;
  std::string columns_;
};

}  // namespace

PageData EncodePageData(const std::vector<Side*>& sides,
                        const std::vector<analysis::Verdict>& verdicts) {
  return Encoder(sides).Encode(verdicts);
}

}  // namespace tailfin::report
