// Whatever happens to a recording's bytes, what is read is true, and what is not read is reported.
#include <gmock/gmock.h>

#include <random>

#include "common/base/disk.hpp"
#include "format/input/damage_marker.hpp"
#include "format/tfin/reader.hpp"
#include "format/tfin/record.hpp"
#include "format/tfin/writer.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {
namespace {

constexpr uint64_t kChunks = 3, kBlocks = 18, kRows = 12;
constexpr model::Nanos kStart = 1'800'000'000 * model::kSecond;

uint32_t PidOf(uint64_t id) { return 100 + id / kRows / (kBlocks / kChunks); }

// Event `id` has thread `id / 8 + 1` and stack `id + 1`, so that every block defines constants, and
// its stacks grow out of those of earlier blocks.
class Damaged : public ::testing::Test, public model::Sink {
 protected:
  Damaged() {
    model::Constants& c = original_.constants;
    c.types.Add({"app.Request",
                 "",
                 true,
                 true,
                 "eventThread",
                 {{"id"}, {"path", model::FieldKind::kString}}});
    for (uint64_t id = 0; id < kBlocks * kRows; ++id) {
      c.threads.Add({.trace_id = id + 1, .os_name = "thread " + std::to_string(id)});
      std::vector<model::Id> frames = c.stacks[id - std::min(id, random_() % 24)].frames;
      frames.erase(frames.begin(), frames.end() - std::min<int>(frames.size(), 8 + random_() % 24));
      for (uint64_t more = random_() % 16; more < 16; ++more) {
        const std::string name = "m" + std::to_string(c.methods.count());
        frames.insert(frames.begin(), c.frames.Add({.method = c.methods.Add({.name = name})}));
      }
      c.stacks.Add({frames});
    }
    StringOutput output;
    const auto writer = tfin::MakeWriter(output);
    for (uint64_t block = 0, id = 0; block < kBlocks; ++block) {
      original_.process = {PidOf(id), "app", "host", PidOf(id)};
      model::Batch batch;
      model::EventTable& table = batch.tables.emplace_back(1, 2);
      for (; id < (block + 1) * kRows; ++id) {
        table.AddRow({kStart + id * 1000, id, id / 8 + 1, id + 1, id,
                      batch.strings.Add(std::to_string(id))});
      }
      writer->Write(original_, batch);
      if (PidOf(id) != original_.process.pid) writer->EndChunk(original_);
    }
    whole_ = output.bytes;
    const File file = FileWith(whole_);
    while (const auto record = tfin::RecordAt(file, boundaries_.back())) {
      boundaries_.push_back(record->end());
      if (record->header.kind == tfin::RecordKind::kBlock) blocks_.push_back(*record);
    }
  }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    const model::Constants& c = chunk.constants;
    const model::EventTable& table = batch.tables.at(0);
    if (c.types[table.type].name == model::kLossTypeName) {
      ++loss_events_;
      dropped_ += model::CountDropped(c, batch);
      return;
    }
    for (size_t row = 0; row < table.rows(); ++row) {
      const uint64_t id = table.field(0, row);
      ++rows_of_block_.at(id / kRows);
      const std::string& thread = c.threads[table.thread(row)].os_name;
      wrong_ += chunk.process.pid != PidOf(id) || table.duration(row) != model::Nanos(id) ||
                table.start(row) != kStart + model::Nanos(id) * 1000 ||
                batch.strings[table.field(1, row)] != std::to_string(id) ||
                (thread != "[lost]" && thread != original_.constants.threads[id / 8 + 1].os_name) ||
                !IsTrue(c, c.stacks[table.stack(row)], original_.constants.stacks[id + 1]);
    }
  }

  // It may lack its root if it says so, and have frames that are named as lost.
  bool IsTrue(const model::Constants& c, const model::Stack& read, const model::Stack& real) const {
    if (read.frames.size() > real.frames.size()) return false;
    for (size_t depth = 0; depth < read.frames.size(); ++depth) {
      const model::Id method = c.frames[read.frames[depth]].method;
      const std::string& name = c.methods[method].name;
      // The original's methods and frames have equal ids.
      if (name != original_.constants.methods[real.frames[depth]].name &&
          c.FrameName(read.frames[depth]) != "[lost]") {
        return false;
      }
    }
    return read.truncated == (read.frames.size() < real.frames.size());
  }

  // Gives the number of reports. Every block outside the damaged bytes must be there, and no other.
  size_t Read(std::string_view bytes, uint64_t damaged_from, uint64_t damaged_to) {
    rows_of_block_ = {};
    wrong_ = loss_events_ = dropped_ = 0;
    size_t reports = 0;
    DamageMarker marker(*this);
    const auto note = [&](const model::Damage& damage) {
      ++reports;
      marker.Note(damage);
    };
    tfin::ReadWithCost(FileWith(bytes), bytes.size(), {.on_damage = note}, marker, marker.OnCost());
    marker.WriteLosses();
    EXPECT_EQ(wrong_, 0) << "damage at " << damaged_from;
    missing_ = 0;
    for (size_t block = 0; block < kBlocks; ++block) {
      const bool is_hit = blocks_[block].offset < damaged_to && damaged_from < blocks_[block].end();
      missing_ += is_hit ? kRows : 0;
      EXPECT_EQ(rows_of_block_[block], is_hit ? 0 : kRows) << "damage at " << damaged_from;
    }
    return reports;
  }

  std::mt19937_64 random_{8};  // NOLINT(cert-msc51-cpp): seeded on purpose.
  model::Chunk original_;
  std::string whole_;
  std::vector<tfin::Record> blocks_;
  std::vector<uint64_t> boundaries_{0};
  std::array<uint64_t, kBlocks> rows_of_block_{};
  uint64_t wrong_ = 0, loss_events_ = 0, dropped_ = 0, missing_ = 0;
};

TEST_F(Damaged, AThousandFlippedBytesEachCostOneBlockAndAreCounted) {
  EXPECT_EQ(Read(whole_, 0, 0), 0);
  for (int round = 0; round < 1000 && !HasFailure(); ++round) {
    std::string bytes = whole_;
    const size_t at = random_() % bytes.size();
    bytes[at] = static_cast<char>(bytes[at] ^ (1 + random_() % 255));
    EXPECT_GT(Read(bytes, at, at + 1), 0) << at;
    EXPECT_GT(loss_events_, 0) << at;
    EXPECT_EQ(dropped_, missing_) << at;
  }
}

TEST_F(Damaged, AThousandTruncationsEachKeepAllBeforeThem) {
  for (int round = 0; round < 1000 && !HasFailure(); ++round) {
    const size_t size = random_() % whole_.size();
    // Cut between two records, it is a valid recording that has not got so far.
    const bool is_valid = std::ranges::binary_search(boundaries_, size);
    EXPECT_EQ(Read(whole_.substr(0, size), size, whole_.size()), is_valid ? 0 : 1) << size;
    EXPECT_EQ(loss_events_, is_valid || size < blocks_[0].end() ? 0 : 1) << size;
  }
}

TEST_F(Damaged, APageThatTheDiskCannotReadCostsTheBlocksInIt) {
  constexpr off_t kPage = 4096;
  struct BadPage final : Disk {
    ssize_t Read(int fd, void* bytes, size_t size, off_t offset) override {
      errno = EIO;
      if (offset / kPage == 1) return -1;
      return Disk::Read(fd, bytes, offset < kPage ? std::min<size_t>(size, kPage - offset) : size,
                        offset);
    }
    ~BadPage() override { UseDisk(nullptr); }
  } disk;
  UseDisk(&disk);
  EXPECT_GT(Read(whole_, kPage, 2 * kPage), 0);
  EXPECT_GT(loss_events_, 0);
  // Read has checked which blocks are missing; the page must hit some and spare some.
  EXPECT_GT(missing_, 0);
  EXPECT_LT(missing_, kBlocks * kRows);
}

}  // namespace
}  // namespace tailfin::testing
