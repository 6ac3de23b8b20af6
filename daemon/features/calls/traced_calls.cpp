#include "daemon/features/calls/traced_calls.hpp"

#include "daemon/features/calls/call_rows.hpp"
#include "daemon/features/calls/open_calls.hpp"
#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {
namespace {

class CallReader final : public RecordReader {
 public:
  CallReader(EventDecoder& decoder, OpenCalls& open_calls)
      : rows_(decoder.chunk(), decoder.resolver()), open_calls_(open_calls) {}

  bool Read(std::string_view record, wire::TraceId thread, const TickConverter& clock) override {
    wire::CallRecord head;
    if (record.size() < sizeof head) return false;
    memcpy(&head, record.data(), sizeof head);
    record.remove_prefix(sizeof head);
    if (record.empty()) {
      open_calls_.StrikeOut(head.start, head.method);
      rows_.AddPlain(clock.ToTime(head.start), clock.ToTime(head.end), thread, head.method);
      return true;
    }
    Call call{clock.ToTime(head.start), clock.ToTime(head.end), head.method};
    if (record.size() < sizeof call.details + head.text_size) return false;
    memcpy(&call.details, record.data(), sizeof call.details);
    call.values = record.substr(sizeof call.details, head.text_size);
    open_calls_.StrikeOut(head.start, head.method);
    rows_.Add(call);
    return true;
  }

  CallRows& rows() { return rows_; }

 private:
  CallRows rows_;
  OpenCalls& open_calls_;
};

class TracedCalls final : public Contributor, public std::enable_shared_from_this<TracedCalls> {
 public:
  explicit TracedCalls(std::shared_ptr<const SharedMemory> memory) : memory_(std::move(memory)) {}

  void AddRecordReaders(EventDecoder& decoder) override {
    decoder.AddReader(wire::kCallRecordId, std::make_unique<CallReader>(decoder, open_calls_));
  }

  void BeginPass(const Pass& pass) override {
    open_calls_ = pass.phase == Phase::kRoutine ? OpenCalls() : OpenCalls(*memory_);
    read_at_ = model::Now();
  }

  void ListArtifactsInUse(std::vector<ArtifactKey>& named) const override {
    AddArtifactsOfOpenCalls(*memory_, named);
  }

  void DescribeOngoing(ChunkSeries& series, TickConverter& clock, const Pass& pass) override {
    constexpr size_t kCallsPerBlock = 50'000;
    if (!open_calls_.empty()) clock.Update();
    while (!open_calls_.empty()) {
      auto& reader = static_cast<CallReader&>(*series.decoder().FindReader(wire::kCallRecordId));
      open_calls_.MoveTo(reader.rows(), clock, EndsStream(pass.phase) ? pass.time : read_at_,
                         kCallsPerBlock);
      series.Gather(Phase::kWaiting);
    }
  }

  std::shared_ptr<Contributor> ForDumpOnlyChunk() override { return shared_from_this(); }

 private:
  const std::shared_ptr<const SharedMemory> memory_;
  // The calls that were open as the pass began, and have not been seen to end since.
  OpenCalls open_calls_;
  model::Nanos read_at_ = 0;
};

}  // namespace

std::shared_ptr<Contributor> MakeTracedCalls(const StreamContext& context) {
  return context.memory ? std::make_shared<TracedCalls>(context.memory) : nullptr;
}

}  // namespace tailfin::daemon
