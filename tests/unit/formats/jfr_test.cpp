#include <gmock/gmock.h>

#include "common/base/error.hpp"
#include "format/export/exports.hpp"
#include "format/jfr/element.hpp"
#include "format/jfr/reader.hpp"
#include "format/jfr/writer.hpp"
#include "format/tfin/reader.hpp"
#include "format/tfin/writer.hpp"
#include "tests/unit/formats/samples.hpp"

namespace tailfin::testing {
namespace {

using jfr::ChunkHeader;
using jfr::Element;
using jfr::Encoder;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Recording Decode(std::string_view bytes) {
  Recording recording;
  const auto note = [&](const model::Damage& damage) { recording.damage.push_back(damage); };
  jfr::Read(FileWith(bytes), bytes.size(), {.on_damage = note}, recording);
  return recording;
}

std::string Pass(decltype(&jfr::Read) read, const std::string& bytes, MakeSink make) {
  StringOutput output;
  const auto sink = make(output);
  const auto fail = [](const model::Damage& damage) { ADD_FAILURE() << damage.reason; };
  read(FileWith(bytes), bytes.size(), {.on_damage = fail, .strict = true}, *sink);
  sink->Finish();
  return output.bytes;
}

Element Field(const char* name, int type, bool is_pooled = false) {
  Element field{"field", {{"name", name}, {"class", std::to_string(type)}}};
  if (is_pooled) field.attributes.emplace_back("constantPool", "true");
  return field;
}

// A chunk as another producer might write it, with one type of event that has one field.
class ForeignChunk {
 public:
  static constexpr int kLong = 4, kString = 5, kStruct = 6, kEvent = 7;

  explicit ForeignChunk(const Element& field, std::vector<Element> struct_fields = {}) {
    const Element metadata{
        "metadata",
        {},
        {{"class", {{"id", "4"}, {"name", "long"}}},
         {"class", {{"id", "5"}, {"name", "java.lang.String"}}},
         {"class", {{"id", "6"}, {"name", "x.Struct"}}, std::move(struct_fields)},
         {"class",
          {{"id", "7"}, {"name", "x.Event"}, {"superType", "jdk.jfr.Event"}},
          {Field("startTime", kLong), field}}}};
    Encoder record = Numbers({jfr::kMetadataRecord, 0, 0, 1});
    jfr::WriteElements({"root", {}, {metadata}}, record);
    records_.Record(record.bytes());
  }

  ForeignChunk& Event(std::string_view field) { return Add(Numbers({kEvent, 3000}), field); }
  ForeignChunk& Constant(int type, int key, std::string_view value) {
    return Add(Numbers({jfr::kCheckpointRecord, 0, 0, 0, 0, 1, uint64_t(type), 1, uint64_t(key)}),
               value);
  }

  std::string Bytes(int second = 0, bool with_metadata = true) const {
    std::string_view records = records_.bytes();
    if (!with_metadata) records.remove_prefix(jfr::Cursor(records).Varint());
    const ChunkHeader header{2,
                             0,
                             ChunkHeader::kSize + records.size(),
                             0,
                             with_metadata ? ChunkHeader::kSize : 0,
                             second * model::kSecond,
                             model::kSecond,
                             1000,
                             2 * model::kSecond};
    return header.Serialize() + std::string(records);
  }

 private:
  static Encoder Numbers(std::initializer_list<uint64_t> numbers) {
    Encoder out;
    for (const uint64_t number : numbers) out.Varint(number);
    return out;
  }

  ForeignChunk& Add(Encoder head, std::string_view rest) {
    head.Bytes(rest);
    records_.Record(head.bytes());
    return *this;
  }

  Encoder records_;
};

std::vector<std::string> Values(const Recording& recording) {
  std::vector<std::string> values;
  values.reserve(recording.events.size());
  for (const Event& event : recording.events) values.push_back(event.fields.at("value"));
  return values;
}

TEST(Jfr, EverySampleSurvivesATripThroughBothFormats) {
  for (const Sample sample : {FeedProfile, FeedDeepStacks, FeedAwkwardNames, FeedCompoundValues}) {
    const std::string expected = Encode(exports::MakeJsonLines, sample);
    const std::string first = Encode(jfr::MakeWriter, sample);
    const std::string second =
        Pass(tfin::Read, Pass(jfr::Read, first, tfin::MakeWriter), jfr::MakeWriter);
    EXPECT_TRUE(Pass(jfr::Read, first, exports::MakeJsonLines) == expected);
    EXPECT_TRUE(Pass(jfr::Read, second, exports::MakeJsonLines) == expected);
  }
}

TEST(Jfr, VarintsOfEveryLengthSurvive) {
  for (int bits = 0; bits < 64; ++bits) {
    for (const uint64_t value :
         {(uint64_t{1} << bits) - 1, uint64_t{1} << bits, ~uint64_t{0} << bits}) {
      Encoder out;
      out.Varint(value);
      EXPECT_EQ(out.size(), std::clamp<size_t>((std::bit_width(value) + 6) / 7, 1, 9));
      EXPECT_EQ(jfr::Cursor(out.bytes()).Varint(), value);
    }
  }
  for (const size_t size : {126, 127, 128, 16381, 16382, 16383}) {
    Encoder out;
    out.Record(std::string(size, 'x'));
    EXPECT_EQ(jfr::Cursor(out.bytes()).Varint(), out.size());
  }
}

TEST(Jfr, ReadsEveryEncodingOfAStringAndTheChunksClock) {
  const Recording recording = Decode(ForeignChunk(Field("value", ForeignChunk::kString))
                                         .Event("\1")
                                         .Event("\2\x09")
                                         .Event("\3\2\xc3\xa9")
                                         .Event("\4\2\xbd\xb0\3\x9f\xb8\3")
                                         .Event("\5\1\xe9")
                                         .Constant(ForeignChunk::kString, 9, "\3\4late")
                                         .Bytes(10));
  EXPECT_THAT(Values(recording), ::testing::ElementsAre("", "late", "é", "🐟", "é"));
  EXPECT_EQ(recording.events.at(0).start, 10 * model::kSecond + 1000);
  EXPECT_THAT(recording.damage, IsEmpty());
}

TEST(Jfr, OnlyAChunkThatContinuesAnotherBorrowsFromIt) {
  const Element field = Field("value", ForeignChunk::kString);
  const std::string first =
      ForeignChunk(field).Constant(ForeignChunk::kString, 9, "\3\3old").Bytes(1);
  const ForeignChunk next = ForeignChunk(field).Event("\2\x09");
  EXPECT_THAT(Values(Decode(first + next.Bytes(2))), ::testing::ElementsAre("old"));
  EXPECT_THAT(Values(Decode(first + next.Bytes(2, false))), ::testing::ElementsAre("old"));
  EXPECT_THAT(Values(Decode(first + next.Bytes(50))), ::testing::ElementsAre(""));
  EXPECT_THAT(Decode(next.Bytes(2, false)).damage.at(0).reason, HasSubstr("lacks the metadata"));
}

TEST(Jfr, ACutFileKeepsItsWholeEventsAndWhatIsJoinedToIt) {
  const std::string whole = Encode(jfr::MakeWriter, FeedProfile);
  const std::string other = ForeignChunk(Field("value", ForeignChunk::kLong)).Event("\7").Bytes();
  const std::vector<Event> all = Decode(whole).events;
  const size_t second_chunk = whole.find(jfr::kMagic, 1);
  size_t most = 0;
  for (size_t size = 1; size < whole.size(); size += size % 128 < 9 ? 1 : 59) {
    const Recording alone = Decode(whole.substr(0, size));
    ASSERT_EQ(alone.damage.empty(), size == second_chunk) << size;
    ASSERT_GE(alone.events.size(), most) << size;
    most = alone.events.size();
    ASSERT_TRUE(std::equal(alone.events.begin(), alone.events.end(), all.begin())) << size;
    const Recording joined = Decode(whole.substr(0, size) + other);
    ASSERT_EQ(joined.events.size(), most + 1) << size;
    ASSERT_EQ(joined.events.back().Number("value"), 7) << size;
  }
  EXPECT_GT(most, all.size() - 4);
}

TEST(Jfr, TheCopyOfTheHeaderInAFlushBeginsNoChunk) {
  ForeignChunk chunk(Field("value", ForeignChunk::kLong));
  const std::string copy = "\1\1\x44" + chunk.Bytes().substr(0, ChunkHeader::kSize);
  const std::string flushed = chunk.Event("\1" + copy).Event("\2").Event("\3").Bytes();
  const Recording cut = Decode(flushed.substr(0, flushed.size() - 1));
  EXPECT_THAT(Values(cut), ::testing::ElementsAre("1", "2"));
  EXPECT_EQ(cut.damage.size(), 1);
}

TEST(Jfr, AFlippedByteCostsAtMostItsChunk) {
  const std::string whole = Encode(jfr::MakeWriter, FeedProfile);
  const std::vector<Event> all = Decode(whole).events;
  for (size_t at = 0; at < whole.find(jfr::kMagic, 1); at += at < ChunkHeader::kSize ? 1 : 11) {
    std::string bytes = whole;
    bytes[at] ^= static_cast<char>(0x81);
    const std::vector<Event> events = Decode(bytes).events;
    ASSERT_GE(events.size(), 12) << at;
    ASSERT_TRUE(std::equal(all.end() - 12, all.end(), events.end() - 12)) << at;
  }
}

TEST(Jfr, RefusesValuesBeyondTheLimits) {
  const Element inline_struct = Field("value", ForeignChunk::kStruct);
  const auto reason = [](const ForeignChunk& chunk) {
    return Decode(chunk.Bytes()).damage.at(0).reason;
  };
  EXPECT_THAT(reason(ForeignChunk(inline_struct, {inline_struct}).Event("x")),
              HasSubstr("nested more deeply"));
  EXPECT_THAT(reason(ForeignChunk(inline_struct).Event("x")), HasSubstr("no content"));
  ForeignChunk text(Field("value", ForeignChunk::kString));
  EXPECT_THAT(reason(ForeignChunk(text).Event("\3\xff\xff\xff\x7f")),
              HasSubstr("shorter than its content"));
  EXPECT_THAT(reason(text.Constant(ForeignChunk::kString, 1, "\2\1").Event("\2\1")),
              HasSubstr("refers to itself"));
}

TEST(Jfr, NamesAVersionThatItCannotRead) {
  const std::string old = ChunkHeader{.major = 0, .minor = 9}.Serialize();
  EXPECT_THAT([&] { Decode(old); }, ::testing::ThrowsMessage<Error>(HasSubstr("format 0.9")));
}

TEST(Jfr, ALongRecordingBecomesSeveralChunksThatStandAlone) {
  constexpr size_t kEvents = 300;
  const std::string bytes = Encode(jfr::MakeWriter, [](model::Sink& sink) {
    model::Chunk chunk;
    model::Batch batch;
    const model::Id type = chunk.constants.types.Add(
        {"app.Big", "", false, false, "eventThread", {{"text", model::FieldKind::kString}}});
    const model::Id thread = chunk.constants.threads.Add({1, 1, "main"});
    model::EventTable& table = batch.tables.emplace_back(type, 1);
    for (size_t row = 0; row < kEvents; ++row) {
      table.AddRow({kSampleStart, 0, thread, 0,
                    batch.strings.Add(std::to_string(row) + std::string(64 << 10, 'x'))});
    }
    sink.Write(chunk, batch);
    sink.EndChunk(chunk);
  });
  const size_t second = bytes.find(jfr::kMagic, 1);
  ASSERT_NE(second, std::string::npos);
  const Recording tail = Decode(bytes.substr(second));
  EXPECT_EQ(Decode(bytes.substr(0, second)).events.size() + tail.events.size(), kEvents);
  EXPECT_EQ(tail.events.at(0).thread, "main");
  EXPECT_NE(bytes.substr(32, 8), bytes.substr(second + 32, 8))
      << "chunks need distinct start times";
}

}  // namespace
}  // namespace tailfin::testing
