#include "tests/programs/rogue/fake_agent.hpp"

#include <sys/mman.h>

#include "common/base/error.hpp"
#include "format/wire/link.hpp"

namespace tailfin::testing {

Descriptor ConnectToDaemon(const std::string& home, const char* socket_name) {
  const int type =
      std::string_view(socket_name) == wire::kAgentSocket ? SOCK_SEQPACKET : SOCK_STREAM;
  Descriptor socket(::socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!wire::UseSocketIn(home, socket_name, socket.get(), connect)) return {};
  return socket;
}

std::string Record(uint32_t what, const std::vector<uint64_t>& words, std::string_view bytes) {
  std::string body;
  for (const uint64_t word : words) body += BytesOf(word);
  body += bytes;
  body.resize(wire::RoundUpToWord(body.size()));
  const auto size = static_cast<uint32_t>(sizeof(wire::RecordHeader) + body.size());
  return BytesOf(wire::RecordHeader{size, what}) + body;
}

std::string DefinitionRecord(wire::Artifact kind, wire::TraceId id,
                             const std::vector<uint64_t>& numbers,
                             const std::vector<std::string>& texts) {
  std::vector<uint64_t> words = {id, numbers.size() | texts.size() << 32};
  words.insert(words.end(), numbers.begin(), numbers.end());
  std::string bytes;
  for (const std::string& text : texts) bytes += BytesOf(static_cast<uint32_t>(text.size())) + text;
  return Record(static_cast<uint32_t>(kind), words, bytes);
}

FakeAgent::FakeAgent(size_t pool_size)
    : file_(memfd_create(wire::kMemoryName, MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  const wire::Geometry geometry = wire::Geometry::For(pool_size);
  void* const range = ftruncate(file_.get(), geometry.file_size) == 0 &&
                              fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0
                          ? mmap(nullptr, wire::Mapping::RangeSize(geometry),
                                 PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0)
                          : MAP_FAILED;
  if (range == MAP_FAILED || !layout_.Adopt(range, file_.get(), geometry, {})) {
    throw SystemError("cannot make shared memory", errno);
  }
  layout_.DescribeInHeader();
  wire::Header& header = layout_.header();
  header.epoch = 1;
  std::string_view("fake").copy(header.process_name, sizeof header.process_name);
}

FakeAgent::~FakeAgent() { layout_.Release(munmap); }

bool FakeAgent::Hello(const Descriptor& socket, std::string_view status) const {
  return wire::SendMessage(socket.get(), "hello " + std::string(status), file_.get());
}

bool FakeAgent::Publish(std::string_view records) {
  for (size_t span = 0; span < layout_.span_count(); ++span) {
    if (layout_.span(span) != 0) continue;
    auto* const block = new (layout_.block(span * wire::kUnitsPerSpan)) wire::BlockHeader{};
    const size_t size =
        records.copy(reinterpret_cast<char*>(block + 1), wire::kSpanSize - sizeof *block);
    block->size = wire::kSpanSize;
    block->sequence = ++sequence_;
    block->thread = 1;
    block->epoch = layout_.header().epoch;
    block->drained.settled = sizeof *block;
    block->committed = (sizeof *block + size) | wire::BlockHeader::kClosed;
    layout_.span(span) = wire::ClaimedBits(0, wire::kUnitsPerSpan) | wire::PublishedBit(0);
    layout_.AddToDoorbell(wire::kSpanSize);
    return true;
  }
  return false;
}

}  // namespace tailfin::testing
