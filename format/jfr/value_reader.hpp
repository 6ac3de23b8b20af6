// Turns the fields of JFR events, and the pooled constants behind them, into the model's.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/jfr/clock.hpp"
#include "format/jfr/pools.hpp"

namespace tailfin::jfr {

// The most memory that the constants of one model chunk may take, which a .tfin block can hold.
inline constexpr size_t kMaxConstantBytes = 100 << 20;

// Decodes fields into cells, and makes each constant that they use. Throws Malformed.
class ValueReader {
 public:
  // `stamp` differs from that of every earlier reader of these pools.
  ValueReader(const Schema& schema, Pools& pools, const Clock& clock, uint64_t stamp,
              model::Constants& constants);

  // Adds the event in `body` to its table.
  void ReadEvent(const InputType& type, std::string_view body, model::EventTable& table,
                 model::Strings& strings);
  // The strings that follow go into another batch.
  void ForgetStrings() { string_of_entry_.clear(); }
  // Completes the constants.
  void Finish();

  // Roughly the memory that the constants take.
  size_t weight() const { return weight_; }

 private:
  struct Waiting {
    const Pools::Entry* entry;
    model::FieldKind kind;
    model::Id id;
    uint64_t key;
  };

  // The fields of a constant that the model has its own type for.
  struct Parts {
    std::array<uint64_t, static_cast<size_t>(Slot::kCount)> cells{};
    std::array<std::string, static_cast<size_t>(Slot::kCount)> texts;
    std::vector<model::Id> frames;

    uint64_t Cell(Slot slot) const { return cells[static_cast<size_t>(slot)]; }
    model::Id Id(Slot slot) const { return static_cast<model::Id>(Cell(slot)); }
    std::string Text(Slot slot) { return std::move(texts[static_cast<size_t>(slot)]); }
  };

  struct FrameHash {
    size_t operator()(const model::Frame& frame) const;
  };

  uint64_t ReadCell(const InputField& field, Cursor& in, int depth);
  uint64_t ReadElement(const InputField& field, Cursor& in, int depth);
  uint64_t ReadNumber(const InputField& field, Cursor& in) const;
  std::optional<std::string_view> ReadText(const InputField& field, Cursor& in, int depth);
  std::optional<std::string_view> ReadText(const InputType& type, Cursor& in, int depth);
  std::optional<std::string_view> PooledText(const Pools::Entry* entry, int depth);
  uint64_t ReadEventString(const InputField& field, Cursor& in, model::Strings& strings);
  void AppendCell(const InputField& field, bool is_element, Cursor& in, int depth,
                  model::Value& value);
  model::Value ReadStruct(const InputType& type, Cursor& in, int depth);
  model::Id AddValue(model::Value value);

  model::Id Refer(const InputField& field, uint64_t key);
  model::Id AddBlank(model::FieldKind kind);
  void Fill(const Waiting& constant);
  void FillMethod(const Waiting& constant);
  Parts ReadParts(const InputType& type, Cursor in, bool keeps_keys = false);
  model::Id ReadFrame(const InputField& frames, Cursor& stack);
  void ReadFrameKind(const InputField& field, Cursor& in, model::Frame& frame);
  void Weigh(size_t bytes);

  Pools& pools_;
  const Clock& clock_;
  uint64_t stamp_;
  model::Constants& constants_;
  // References may form cycles, so a constant gets its id at once and its content later.
  std::vector<Waiting> waiting_;
  std::unordered_map<model::Frame, model::Id, FrameHash> frames_;
  std::unordered_map<std::string, model::Id> foreign_kinds_, native_modules_;
  std::unordered_map<const Pools::Entry*, uint32_t> string_of_entry_;
  std::vector<uint64_t> row_;
  std::string spare_;  // Holds the last text that needed converting.
  size_t weight_ = 0;
};

}  // namespace tailfin::jfr
