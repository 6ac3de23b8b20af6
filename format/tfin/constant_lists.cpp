#include "format/tfin/constant_lists.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "format/tfin/bounded_parser.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/numbers.hpp"
#include "proto/recording.pb.h"

namespace tailfin::tfin {
namespace {

// No message starts with this byte.
constexpr char kHasLists = 0;
// Fewer constants do not earn back the sizes of the lists, nor a shorter list its entropy table.
constexpr int kFewestConstants = 16;
constexpr size_t kShortestListWorthACut = 200;

// In the order of the file. The low bits of a large number are noise, and are kept apart from the
// rest in the list behind it.
enum List : uint8_t {
  kMessage,
  kClassNames,
  kDescriptors,
  kMethodNames,
  kSourceFiles,
  kCounts,
  kClassTraceIds,
  kClassLoaders,
  kClassPackages,
  kClassModifiers,
  kMethodModifiers,
  kMethodModules,
  kMethodTraceIds,
  kHolders,
  kHoldersLow,
  kFrameMethods,
  kFrameMethodsLow,
  kLines,
  kLinesLow,
  kLineChanges,
  kBytecodeIndexes,
  kFrameKinds,
  kFrameModules,
  kForeignKinds,
  kAddresses,
  kBases,
  kBasesLow,
  kShared,
  kStackSizes,
  kStackFrames,
  kListCount
};

constexpr char kEndOfText = 0;
constexpr char kEscape = 1;

// ListWriter and ListReader have the same functions, so that one description of the lists serves
// both: each takes what the message holds, and gives what it is to hold.
class ListWriter {
 public:
  uint64_t Number(List list, uint64_t number) {
    AppendVarint(lists[list], number);
    return number;
  }
  void Text(List list, const std::string& text) {
    for (const char byte : text) {
      if (byte == kEndOfText || byte == kEscape) lists[list] += kEscape;
      lists[list] += byte;
    }
    lists[list] += kEndOfText;
  }

  std::array<std::string, kListCount> lists;
};

class ListReader {
 public:
  uint64_t Number(List list, uint64_t /*blank*/) { return TakeVarint(lists[list]); }
  void Text(List list, std::string& text) {
    std::string_view& bytes = lists[list];
    for (char end = kEscape; end == kEscape;) {
      text += Take(bytes, std::ranges::find_if(bytes, IsSpecial) - bytes.begin());
      end = Take<char>(bytes);
      if (end == kEscape) text += Take<char>(bytes);
    }
  }

  std::array<std::string_view, kListCount> lists;

 private:
  static bool IsSpecial(char byte) { return byte == kEndOfText || byte == kEscape; }
};

template <class Coder>
class Lists {
 public:
  explicit Lists(Coder& coder) : coder_(coder) {}

  void Transfer(recording::Checkpoint& checkpoint) {
    constexpr int kClassTable = 5, kMethodTable = 7, kFrameTable = 8;
    if (checkpoint.defined_before_size() <= kFrameTable) {
      throw Malformed("a checkpoint lacks its ids");
    }
    holders_.highest = checkpoint.defined_before(kClassTable);
    methods_.highest = checkpoint.defined_before(kMethodTable);
    highest_frame_ = checkpoint.defined_before(kFrameTable);
    TransferTable(*checkpoint.mutable_classes());
    TransferTable(*checkpoint.mutable_methods());
    TransferTable(*checkpoint.mutable_frames());
    TransferTable(*checkpoint.mutable_stacks());
  }

 private:
  // Constants are numbered as they are first used, so an id is often the next, or else the last.
  struct References {
    uint32_t highest = 0;
    uint32_t last = 0;
  };
  // What the latest method of a class, or frame of a method, had.
  struct Sibling {
    uint32_t parent = 0;
    uint64_t number = 0;
  };
  static constexpr size_t kSiblings = 4096;

  template <class Messages>
  void TransferTable(Messages& messages) {
    const uint64_t count = coder_.Number(kCounts, messages.size());
    for (int index = 0; static_cast<uint64_t>(index) < count; ++index) {
      Transfer(index < messages.size() ? messages[index] : *messages.Add());
    }
  }

  void Transfer(recording::Class& type) {
    type.set_trace_id(class_trace_id_ = Change(kClassTraceIds, type.trace_id(), class_trace_id_));
    coder_.Text(kClassNames, *type.mutable_name());
    type.set_class_loader(coder_.Number(kClassLoaders, type.class_loader()));
    type.set_package(coder_.Number(kClassPackages, type.package()));
    TransferModifiers(kClassModifiers, type);
  }

  void Transfer(recording::Method& method) {
    const uint32_t holder = Reference(kHolders, holders_, method.holder());
    method.set_holder(holder);
    Sibling& sibling = trace_ids_[holder % trace_ids_.size()];
    const uint64_t near = sibling.parent == holder ? sibling.number : method_trace_id_;
    method.set_trace_id(method_trace_id_ = Change(kMethodTraceIds, method.trace_id(), near));
    sibling = {holder, method_trace_id_};
    coder_.Text(kMethodNames, *method.mutable_name());
    coder_.Text(kDescriptors, *method.mutable_descriptor_text());
    coder_.Text(kSourceFiles, *method.mutable_source_file());
    TransferModifiers(kMethodModifiers, method);
    method.set_native_module(coder_.Number(kMethodModules, method.native_module()));
  }

  void Transfer(recording::Frame& frame) {
    const uint32_t method = Reference(kFrameMethods, methods_, frame.method());
    frame.set_method(method);
    Sibling& sibling = lines_[method % lines_.size()];
    const uint32_t line = static_cast<uint32_t>(frame.line()) + 1;
    sibling = {method, sibling.parent == method ? Change(kLineChanges, line, sibling.number)
                                                : Large(kLines, line)};
    frame.set_line(static_cast<int32_t>(sibling.number - 1));
    frame.set_bci(static_cast<int32_t>(
        coder_.Number(kBytecodeIndexes, static_cast<uint32_t>(frame.bci()) + 1) - 1));
    const uint64_t kind = coder_.Number(kFrameKinds, frame.kind());
    frame.set_kind(static_cast<recording::Frame::Kind>(std::min<uint64_t>(kind, INT32_MAX)));
    frame.set_native_module(coder_.Number(kFrameModules, frame.native_module()));
    frame.set_foreign_kind(coder_.Number(kForeignKinds, frame.foreign_kind()));
    frame.set_address(coder_.Number(kAddresses, frame.address()));
  }

  void Transfer(recording::Stack& stack) {
    stack.set_base(Large(kBases, stack.base()));
    stack.set_shared(coder_.Number(kShared, stack.shared()));
    auto& frames = *stack.mutable_frames();
    const uint64_t size =
        coder_.Number(kStackSizes, 2 * static_cast<uint64_t>(frames.size()) + stack.truncated());
    stack.set_truncated(size % 2 != 0);
    for (int index = 0; static_cast<uint64_t>(index) < size / 2; ++index) {
      uint32_t& frame = index < frames.size() ? frames[index] : (frames.Add(0), frames[index]);
      const uint32_t next = highest_frame_ + 1;
      const uint64_t stored = coder_.Number(kStackFrames, frame == next ? 0 : frame + uint64_t{1});
      frame = stored == 0 ? next : stored - 1;
      highest_frame_ = std::max(highest_frame_, frame);
    }
  }

  template <class Message>
  void TransferModifiers(List list, Message& message) {
    const uint64_t both = coder_.Number(list, 2 * uint64_t{message.modifiers()} + message.hidden());
    message.set_modifiers(both / 2);
    message.set_hidden(both % 2 != 0);
  }

  uint64_t Change(List list, uint64_t number, uint64_t from) {
    return from + UnZigZag(coder_.Number(list, ZigZag(number - from)));
  }
  uint64_t WithLowBits(List list, uint64_t high, uint64_t number) {
    return high * 128 + coder_.Number(static_cast<List>(list + 1), number % 128);
  }
  uint64_t Large(List list, uint64_t number) {
    return WithLowBits(list, coder_.Number(list, number / 128), number);
  }
  uint32_t Reference(List list, References& known, uint32_t id) {
    enum : uint32_t { kNext, kLast, kOther };
    const uint64_t code = coder_.Number(list, id == known.highest + 1 ? kNext
                                              : id == known.last      ? kLast
                                                                      : kOther + id / 128);
    if (code == kNext) known.last = known.highest + 1;
    if (code >= kOther) known.last = WithLowBits(list, code - kOther, id);
    known.highest = std::max(known.highest, known.last);
    return known.last;
  }

  Coder& coder_;
  References holders_, methods_;
  uint32_t highest_frame_ = 0;
  uint64_t class_trace_id_ = 0;
  uint64_t method_trace_id_ = 0;
  std::vector<Sibling> trace_ids_{kSiblings}, lines_{kSiblings};
};

}  // namespace

void EncodeCheckpoint(recording::Checkpoint& checkpoint, std::string& out) {
  if (checkpoint.classes_size() + checkpoint.methods_size() + checkpoint.frames_size() +
          checkpoint.stacks_size() <
      kFewestConstants) {
    return Compress(checkpoint.SerializeAsString(), {}, out);
  }
  ListWriter writer;
  Lists(writer).Transfer(checkpoint);
  checkpoint.clear_classes();
  checkpoint.clear_methods();
  checkpoint.clear_frames();
  checkpoint.clear_stacks();
  writer.lists[kMessage] = checkpoint.SerializeAsString();

  std::string bytes(1, kHasLists);
  for (const std::string& list : writer.lists) AppendVarint(bytes, list.size());
  std::vector<size_t> cuts;
  bool follows_long_list = false;
  for (const std::string& list : writer.lists) {
    const bool is_long = list.size() >= kShortestListWorthACut;
    if (!list.empty() && (std::exchange(follows_long_list, is_long) || is_long)) {
      cuts.push_back(bytes.size());
    }
    bytes += list;
  }
  Compress(bytes, cuts, out, Content::kNames);
}

const recording::Checkpoint& DecodeCheckpoint(std::string_view bytes, BoundedParser& parser) {
  if (!bytes.starts_with(kHasLists)) return parser.Parse<recording::Checkpoint>(bytes);
  bytes.remove_prefix(sizeof kHasLists);
  std::array<uint64_t, kListCount> sizes{};
  for (uint64_t& size : sizes) size = TakeVarint(bytes);
  ListReader reader;
  for (size_t list = 0; list < kListCount; ++list) reader.lists[list] = Take(bytes, sizes[list]);
  auto& checkpoint = parser.Parse<recording::Checkpoint>(reader.lists[kMessage]);
  for (size_t list = kClassNames; list <= kSourceFiles; ++list) BoundedParser::Spend(sizes[list]);
  if (!checkpoint.classes().empty() || !checkpoint.methods().empty() ||
      !checkpoint.frames().empty() || !checkpoint.stacks().empty()) {
    throw Malformed("a checkpoint has a table in two forms");
  }
  Lists(reader).Transfer(checkpoint);
  return checkpoint;
}

}  // namespace tailfin::tfin
