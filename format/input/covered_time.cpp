#include "format/input/covered_time.hpp"

#include "format/model/thread_time.hpp"

namespace tailfin {

std::vector<uint32_t> CoveredTime::Take(const model::Chunk& chunk, uint32_t stream,
                                        size_t weight_column, model::EventTable& table) {
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < table.rows(); ++row) {
    const Key key{stream, weight_column, chunk.constants.threads[table.thread(row)].os_id};
    const model::TimeRange span{table.start(row), table.end(row)};
    const auto earlier = of_earlier_parts_.find(key);
    if (span.empty()) {
      rows.push_back(row);
      continue;
    }
    Cover(span, of_this_part_[key]);
    if (earlier == of_earlier_parts_.end() ||
        KeepUncovered(earlier->second, weight_column, row, table))
      rows.push_back(row);
  }
  return rows;
}

void CoveredTime::BeginPart() {
  for (const auto& [key, spans] : std::exchange(of_this_part_, {})) {
    for (const auto& [from, to] : spans) Cover({from, to}, of_earlier_parts_[key]);
  }
}

void CoveredTime::Cover(model::TimeRange span, Spans& spans) {
  auto next = spans.upper_bound(span.from);
  if (next != spans.begin() && std::prev(next)->second >= span.from) --next;
  for (; next != spans.end() && next->first <= span.to; next = spans.erase(next)) {
    span.Extend({next->first, next->second});
  }
  spans.emplace(span.from, span.to);
}

bool CoveredTime::KeepUncovered(const Spans& spans, size_t weight_column, size_t row,
                                model::EventTable& table) {
  const model::Nanos end = table.end(row);
  model::TimeRange kept = model::TimeRange::Empty();
  uint64_t weight = 0;
  model::Nanos from = table.start(row);
  auto next = spans.upper_bound(from);
  if (next != spans.begin()) from = std::max(from, std::prev(next)->second);
  for (; from < end; from = next++->second) {
    const model::Nanos to = next != spans.end() ? std::min(next->first, end) : end;
    kept.Extend({from, to});
    weight += model::WeightBefore(table, weight_column, row, to) -
              model::WeightBefore(table, weight_column, row, from);
    if (next == spans.end()) break;
  }
  if (kept.empty()) return false;
  table.columns[weight_column][row] = weight;
  table.columns[model::kStart][row] = kept.from;
  table.columns[model::kDuration][row] = kept.to - kept.from;
  return true;
}

}  // namespace tailfin
