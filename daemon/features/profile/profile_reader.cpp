#include "daemon/features/profile/profile_reader.hpp"

#include "daemon/features/profile/profile_rows.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

using wire::CellMeaning;
using wire::Counted;

// A little less than the longest sleep between two drains.
constexpr model::Nanos kPeriod = model::kSecond * 9 / 10;
constexpr size_t kCellsPerBlock = 100'000;

struct MethodSums {
  wire::NameOffset method = 0;
  uint64_t invocations = 0;
  uint64_t loops = 0;
};

// The producer may have put any byte in the place of the bool, which would be undefined behaviour.
CellMeaning CopyMeaning(const wire::ProfileCell& untrusted) {
  std::array<uint8_t, sizeof(CellMeaning)> bytes{};
  memcpy(bytes.data(), &untrusted.meaning, bytes.size());
  bytes[offsetof(CellMeaning, is_back_edge)] &= 1;
  return std::bit_cast<CellMeaning>(bytes);
}

// `rows` opens a chunk, so it is called only for a row.
template <class GetRows>
void AddSite(const GetRows& rows, const CellMeaning& meaning, uint64_t count, uint64_t not_taken) {
  switch (meaning.counted) {
    case Counted::kTaken:
      return rows().AddBranch(meaning, count, not_taken);
    case Counted::kDefault:
    case Counted::kCase:
      return rows().AddCase(meaning, count);
    case Counted::kCall:
      return rows().AddDirectCall(meaning, count);
    case Counted::kSite:
    case Counted::kClass:
      return rows().AddType(meaning, count);
    default:
      return;
  }
}

ProfileReading BeginReading(const wire::ProfileArea& area, model::Nanos until, model::Nanos now) {
  const model::Nanos before = std::min<model::Nanos>(area.read_at, now);
  const int32_t every = area.estimated_until > before ? std::max(area.every.load(), 2) : 1;
  return {until > before ? std::min(until, now) : now, every, area.partial_until > before};
}

class ProfileReader final : public Contributor {
 public:
  explicit ProfileReader(std::shared_ptr<const SharedMemory> memory) : memory_(std::move(memory)) {}

  void ForEachProgress(const std::function<void(wire::Progress&)>& visit) const override {
    for (wire::ProfileCell& cell : cells()) visit(cell.reported);
  }

  void ReportProgress(ChunkSeries& series, ProgressLog& log, const Pass& pass) override {
    if (pass.phase == Phase::kRoutine && wire::SteadyNow() < due_at_) return;
    Read(series, EndsStream(pass.phase) ? pass.time : pass.window_end, log);
  }

 private:
  std::span<wire::ProfileCell> cells() const;
  // The events are dated `until`, if that is neither in the future nor before the last reading.
  void Read(ChunkSeries& series, model::Nanos until, ProgressLog& log);
  ProfileRows& Rows(ChunkSeries& series, const wire::ProfileArea& area,
                    const ProfileReading& reading);

  const std::shared_ptr<const SharedMemory> memory_;
  model::Nanos due_at_ = 0;  // On the steady clock.
  std::optional<ProfileRows> rows_;
  uint64_t generation_ = 0;  // Of the chunk that `rows_` writes to.
};

std::span<wire::ProfileCell> ProfileReader::cells() const {
  wire::ProfileArea* const area = FindProfileArea(memory_->layout());
  if (area == nullptr) return {};
  const uint32_t used = area->used.load(std::memory_order_acquire);
  return std::span(area->cells).first(std::min(used, wire::ProfileArea::kCells));
}

ProfileRows& ProfileReader::Rows(ChunkSeries& series, const wire::ProfileArea& area,
                                 const ProfileReading& reading) {
  if (!rows_ || generation_ != series.generation()) rows_.emplace(series.chunk(), area);
  generation_ = series.generation();
  rows_->Begin(reading);
  return *rows_;
}

void ProfileReader::Read(ChunkSeries& series, model::Nanos until, ProgressLog& log) {
  due_at_ = wire::SteadyNow() + kPeriod;
  const std::span<wire::ProfileCell> all = cells();
  wire::ProfileArea* const area = FindProfileArea(memory_->layout());
  if (area == nullptr || all.empty()) return;
  const model::Nanos now = model::Now();
  const ProfileReading reading = BeginReading(*area, until, now);
  const auto rows = [&]() -> ProfileRows& { return Rows(series, *area, reading); };

  size_t staged = 0;
  const auto gain = [&](size_t index) -> uint64_t {
    if (index == all.size()) return 0;
    const uint64_t count = all[index].count.load(std::memory_order_relaxed);
    const uint64_t gained = count - all[index].reported.settled.load(std::memory_order_relaxed);
    if (gained != 0) log.Stage(all[index].reported, count);
    staged += gained != 0 ? 1 : 0;
    return gained;
  };
  MethodSums sums;
  const auto add_sums = [&] {
    if ((sums.invocations | sums.loops) == 0) return;
    rows().AddMethod(sums.method, std::exchange(sums.invocations, 0), std::exchange(sums.loops, 0));
  };

  for (size_t index = 1; index < all.size(); ++index) {
    const CellMeaning meaning = CopyMeaning(all[index]);
    const uint64_t count = gain(index);
    const uint64_t not_taken = meaning.counted == Counted::kTaken ? gain(++index) : 0;
    if ((count | not_taken) == 0) continue;
    if (meaning.method != sums.method) add_sums();
    sums.method = meaning.method;
    if (meaning.counted == Counted::kEntry) sums.invocations += count;
    AddSite(rows, meaning, count, not_taken);
    if (meaning.is_back_edge && count != 0) {
      rows().AddLoop(meaning, count);
      sums.loops += count;
    }
    if (staged < kCellsPerBlock) continue;
    staged = 0;
    add_sums();
    log.WriteBlock();
  }
  add_sums();
  log.WriteBlock();
  area->read_at = now;
}

}  // namespace

std::shared_ptr<Contributor> MakeProfileReader(const StreamContext& context) {
  return context.memory ? std::make_shared<ProfileReader>(context.memory) : nullptr;
}

}  // namespace tailfin::daemon
