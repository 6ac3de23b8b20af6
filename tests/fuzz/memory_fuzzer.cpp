// Whatever a producer puts in its shared memory, the daemon must write chunks that read whole.
//
//   B  a block of these records           F  a flush        R  a restart of the daemon
//   h s v c l p n b  a 16-bit offset, and bytes to put there in the header, the thread slots, the
//                    virtual threads' slots, the call arena, a live table, the profile area, the
//                    span states or the pool. The first step in an area brings it into use.
#include <future>

#include "daemon/control/thread_listing.hpp"
#include "daemon/features/calls/traced_calls.hpp"
#include "daemon/features/leaks/live_objects.hpp"
#include "daemon/features/process_facts/process_facts.hpp"
#include "daemon/features/profile/profile_reader.hpp"
#include "daemon/ingest/stream_recorder.hpp"
#include "daemon/runtime/event_loop.hpp"
#include "format/tfin/reader.hpp"
#include "proto/control.pb.h"
#include "tests/fuzz/steps.hpp"
#include "tests/programs/rogue/fake_agent.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {
namespace {

constexpr uint64_t kStream = 1;

constexpr size_t kMostPoked = 1024;

void* PlaceOf(char letter, size_t offset, const wire::Mapping& layout) {
  const auto in_area = [&](wire::Area area, size_t least) {
    return layout.Open(area, 0, std::max(least, offset + kMostPoked)) + offset;
  };
  const auto behind = [&](void* start) { return static_cast<char*>(start) + offset; };
  switch (letter) {
    case 'h':
      return behind(&layout.header());
    case 's':
      return in_area(wire::Area::kSlots, 0);
    case 'v':
      return in_area(wire::Area::kVirtualSlots, 0);
    case 'c':
      return in_area(wire::Area::kCalls, 0);
    case 'l':
      return in_area(wire::Area::kJavaObjects, wire::kLiveAreaSize);
    case 'p':
      return in_area(wire::Area::kProfile, wire::kProfileAreaSize);
    case 'n':
      return behind(&layout.span(0));
    default:
      return behind(layout.block(0));
  }
}

void Poke(const Step& step, const wire::Mapping& layout) {
  uint16_t offset = 0;
  if (step.bytes.copy(reinterpret_cast<char*>(&offset), sizeof offset) != sizeof offset) return;
  step.bytes.copy(static_cast<char*>(PlaceOf(step.letter, offset, layout)), kMostPoked,
                  sizeof offset);
}

void MustReadWhole(const File& file) {
  class Discard final : public model::Sink {
    void Write(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) override {}
  } sink;
  model::ReadOptions options;
  options.on_damage = [](const model::Damage& damage) { throw std::logic_error(damage.reason); };
  if (file.Size() != 0) tfin::Read(file, file.Size(), options, sink);
}

void Flush(daemon::StreamRecorder& recorder, const daemon::SharedMemory& memory) {
  const auto unstored = std::make_shared<std::promise<std::string>>();
  daemon::FlushOrder order;
  order.done = [=](const daemon::Flushed& flushed) {
    unstored->set_value(flushed.unstored_chunks);
  };
  order.visit = [&](daemon::Definitions& definitions) {
    control::Stream threads;
    DescribeThreads(getpid(), &memory, {}, definitions, threads);
  };
  recorder.Flush(order);
  MustReadWhole(FileWith(unstored->get_future().get()));
}

void Run(const std::vector<Step>& steps) {
  const TemporaryFolder home;
  daemon::Repository repository(home.path() + "/repository", {.min_free = 0}, true);
  repository.AddStream({{static_cast<uint32_t>(getpid()), "fake", "host", kStream}, "boot"});
  FakeAgent agent;
  const auto memory = std::make_shared<const daemon::SharedMemory>(agent.file());
  daemon::EventLoop loop;
  daemon::IngestThreads threads;
  std::optional<daemon::StreamRecorder> recorder;
  const auto start = [&] {
    recorder.reset();
    const daemon::StoredStream stream = repository.Find(kStream).value();
    recorder.emplace(threads, repository, stream, true, memory);
    const daemon::StreamContext context{loop,
                                        repository,
                                        *recorder,
                                        stream,
                                        symbols::TargetFiles(getpid()),
                                        std::make_shared<Descriptor>(),
                                        memory};
    recorder->Start(stream, {MakeProcessFacts(context), MakeTracedCalls(context),
                             MakeLiveObjects(context), MakeProfileReader(context)});
  };
  start();
  for (const Step& step : steps) {
    if (step.letter == 'B') {
      agent.Publish(step.bytes);
    } else if (step.letter == 'F') {
      Flush(*recorder, *memory);
    } else if (step.letter == 'R') {
      start();
    } else {
      Poke(step, agent.layout());
    }
  }
  recorder->End(model::Now(), daemon::Phase::kEnd, [] {});
  recorder.reset();
  for (const daemon::StoredStream& stream : repository.List()) {
    if (stream.ended == 0) throw std::logic_error("the stream cannot end");
    for (const auto& [begin, chunk] : stream.chunks)
      MustReadWhole(File::Open(stream.ChunkPath(begin)));
  }
}

}  // namespace
}  // namespace tailfin::testing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tailfin::testing::Run(tailfin::testing::ParseSteps(data, size));
  return 0;
}
