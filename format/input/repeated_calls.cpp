#include "format/input/repeated_calls.hpp"

#include <algorithm>
#include <cstdlib>

#include "format/input/fingerprints.hpp"
#include "format/model/calls.hpp"
#include "format/model/constant_copier.hpp"

namespace tailfin {

void RepeatedCalls::Take(const model::Chunk& chunk, uint32_t stream, uint32_t part,
                         const model::Batch& batch, const model::EventTable& table,
                         std::vector<uint32_t>& rows) {
  const model::EventType& type = chunk.constants.types[table.type];
  if (type.name != model::kMethodTraceName) return;
  const auto method = type.FindField("method");
  const auto unfinished = type.FindField(model::kUnfinishedField);
  if (!method || !unfinished || type.fields[*method].kind != model::FieldKind::kMethod) return;

  std::map<Bucket, std::vector<Call>> finished;
  std::vector<uint32_t> finished_rows, open_rows;
  for (const uint32_t row : rows) {
    const Call call{FingerprintCall(chunk.constants, table.thread(row),
                                    static_cast<model::Id>(table.field(*method, row))),
                    table.start(row), table.duration(row)};
    if (table.field(*unfinished, row) == 0) {
      finished[BucketOf(stream, call.start)].push_back(call);
      finished_rows.push_back(row);
    } else {
      open_.push_back({call, stream, part, held_.size(), static_cast<uint32_t>(open_rows.size())});
      open_rows.push_back(row);
    }
  }
  rows = std::move(finished_rows);
  for (const auto& [bucket, calls] : finished) kept_.Add(bucket, part, calls);
  if (open_rows.empty()) return;

  model::BatchExcerpt excerpt(batch);
  excerpt.Add(type, table, open_rows);
  Held& held = held_.emplace_back();
  held.batch = std::move(excerpt.batch());
  held.chunk.process = chunk.process;
  held.chunk.range = held.batch.Range();
  model::ConstantCopier(chunk.constants, held.chunk.constants).Translate(held.batch);
}

// Each dump converts an open call's start from the processor's clock anew, so two versions of a
// call begin only at nearly the same time. One call stands for one open call, as recursion needs.
bool RepeatedCalls::ClaimLaterVersion(const OpenCall& open, Rivals& rivals) const {
  constexpr model::Nanos kMostDrift = 10 * model::kSecond;
  const auto [fingerprint, start, duration] = open.call;
  const model::Nanos drift = std::min(duration / 1000, kMostDrift);
  const auto slack = static_cast<uint64_t>(std::min(duration / 2, model::kMillisecond) + drift);
  const int64_t home = BucketOf(open.stream, start).second;
  const auto reach = static_cast<int64_t>(1 + slack / model::kSecond);

  std::multimap<uint64_t, Call>* owner = nullptr;
  std::multimap<uint64_t, Call>::iterator nearest;
  uint64_t least_distance = slack + 1;
  for (int64_t second = home - reach; second <= home + reach; ++second) {
    const auto [entry, is_new] = rivals.try_emplace({open.stream, second});
    if (is_new) {
      for (const Call& call : kept_.OfOtherParts(entry->first, open.part)) {
        entry->second.emplace(call.fingerprint, call);
      }
    }
    for (auto [rival, end] = entry->second.equal_range(fingerprint); rival != end; ++rival) {
      const auto distance = static_cast<uint64_t>(std::abs(rival->second.start - start));
      if (distance >= least_distance || rival->second.duration < duration - drift) continue;
      least_distance = distance;
      owner = &entry->second;
      nearest = rival;
    }
  }
  if (owner != nullptr) owner->erase(nearest);
  return owner != nullptr;
}

uint64_t RepeatedCalls::Release(model::Sink& sink) {
  struct Dump {
    model::Nanos time = INT64_MIN;
    std::vector<OpenCall> calls;
  };
  std::map<std::pair<uint32_t, uint32_t>, Dump> by_stream_and_part;
  for (const OpenCall& open : open_) {
    Dump& dump = by_stream_and_part[{open.stream, open.part}];
    dump.time = std::max(dump.time, held_[open.holder].chunk.range.to);
    dump.calls.push_back(open);
  }
  std::multimap<model::Nanos, const Dump*, std::greater<>> latest_first;
  for (const auto& [key, dump] : by_stream_and_part) latest_first.emplace(dump.time, &dump);

  uint64_t repeats = 0;
  for (const auto& [time, dump] : latest_first) {
    Rivals rivals;
    for (const OpenCall& open : dump->calls) {
      if (ClaimLaterVersion(open, rivals)) {
        ++repeats;
        continue;
      }
      kept_.Add(BucketOf(open.stream, open.call.start), open.part, {open.call});
      held_[open.holder].kept_rows.push_back(open.row);
    }
  }
  for (const auto& [chunk, batch, kept_rows] : held_) {
    if (kept_rows.empty()) continue;
    model::BatchExcerpt kept(batch);
    kept.Add(chunk.constants.types[batch.tables[0].type], batch.tables[0], kept_rows);
    sink.BeginChunk(chunk);
    sink.Write(chunk, kept.batch());
    sink.EndChunk(chunk);
  }
  open_.clear();
  held_.clear();
  return repeats;
}

}  // namespace tailfin
