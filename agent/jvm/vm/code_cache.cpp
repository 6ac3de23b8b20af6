#include "agent/jvm/vm/code_cache.hpp"

#include <algorithm>
#include <cstring>
#include <span>

#include "agent/jvm/vm/fault_guard.hpp"

namespace tailfin::jvm {
namespace {

// HotSpot's PcDesc, the same in every JDK.
struct PcDescription {
  int pc_offset;
  int scope;
  int objects;
  int flags;
};

constexpr Address kPage = 4096;

bool MayReadPageOf(Address address) { return MayRead(address & ~(kPage - 1)); }

Address Low(Address space) { return Load(space + vm.code.low); }

// The part of the cache whose committed memory holds `pc`, or 0.
[[gnu::always_inline]] inline Address HeapContaining(Address pc) {
  std::span<const Address> heaps;
  if (vm.code.heaps == kAbsent) {
    heaps = {reinterpret_cast<const Address*>(vm.code.single_heap), 1};
  } else if (const Address array = Load(vm.code.heaps); array != 0) {
    heaps = {Load<const Address*>(array + vm.code.array_data),
             Load<uint32_t>(array + vm.code.array_length)};
  }
  for (const Address heap : heaps) {
    const Address memory = heap + vm.code.memory;
    if (heap != 0 && pc >= Low(memory) && pc < Load(memory + vm.code.high)) return heap;
  }
  return 0;
}

}  // namespace

bool IsInCodeCache(Address pc) { return HeapContaining(pc) != 0; }

// A byte for each segment of a heap says how far to step back towards the start of its block.
CodeBlob CodeBlob::Containing(Address pc) {
  constexpr uint8_t kFreeSegment = 0xff;
  const Address heap = HeapContaining(pc);
  if (heap == 0) return CodeBlob(0);
  const Address start = Low(heap + vm.code.memory);
  const Address map = Low(heap + vm.code.segment_map);
  const int shift = Load<int>(heap + vm.code.log2_segment_size);
  size_t segment = (pc - start) >> shift;
  if (!MayReadPageOf(map + segment)) return CodeBlob(0);  // The map grows after its heap.
  while (const uint8_t step = Load<uint8_t>(map + segment)) {
    if (step == kFreeSegment || step > segment) return CodeBlob(0);
    segment -= step;
  }
  const Address block = start + (segment << shift);
  const CodeBlob blob(block + vm.code.block_size);
  return Load<uint8_t>(block + vm.code.block_used) != 0 && blob.Contains(pc) ? blob : CodeBlob(0);
}

std::string_view CodeBlob::name() const {
  const Address start = Load(blob_ + vm.blob.name);
  if (start == 0 || !MayReadPageOf(start)) return "";
  const auto* const text = reinterpret_cast<const char*>(start);
  const size_t in_page = kPage - start % kPage;
  const size_t size = strnlen(text, in_page);
  return {text, size == in_page && MayRead(start + size) ? strnlen(text, size + kPage) : size};
}

bool CodeBlob::HasCompiledName() const {
  const Address text = Load(blob_ + vm.blob.name);
  if (name() != "nmethod") return false;
  compiled_name_.store(text, std::memory_order_relaxed);
  return true;
}

bool CodeBlob::HasBuiltFrameAt(Address pc) const {
  // The field has 16 bits in later JDKs, and never a value that needs more.
  const int16_t offset = Load<int16_t>(blob_ + vm.blob.frame_complete);
  return offset >= 0 && pc >= code_begin() + offset;
}

Place CodeBlob::upcall_anchor() const {
  if (vm.anchor.upcall_data == kAbsent) return kAbsent;
  return Int(vm.anchor.upcall_data) + vm.anchor.in_upcall_data;
}

Address CodeBlob::code_begin() const {
  if (vm.blob.code_begin != kAbsent) return Load(blob_ + vm.blob.code_begin);
  return blob_ + Int(vm.blob.code_offset);
}

Address CodeBlob::verified_entry() const {
  if (vm.nmethod.verified_entry != kAbsent) return Load(blob_ + vm.nmethod.verified_entry);
  return code_begin() + Load<uint16_t>(blob_ + vm.nmethod.verified_entry_offset);
}

// JDK 23 moved the debug information out of the blob, and 25 the metadata.
Address CodeBlob::debug_data() const {
  return vm.nmethod.immutable_data != kAbsent ? Load(blob_ + vm.nmethod.immutable_data) : blob_;
}

Address CodeBlob::metadata() const {
  if (vm.blob.mutable_data != kAbsent) {
    return Load(blob_ + vm.blob.mutable_data) + Int(vm.blob.relocation_size);
  }
  if (vm.nmethod.immutable_data == kAbsent) return blob_ + Int(vm.nmethod.metadata_offset);
  return blob_ + Int(vm.blob.data_offset) + Load<uint16_t>(blob_ + vm.nmethod.metadata_offset);
}

int CodeBlob::FindScope(Address pc, bool exact) const {
  const Place end_field = vm.nmethod.immutable_data != kAbsent ? vm.nmethod.scopes_offset
                                                               : vm.nmethod.dependencies_offset;
  const auto* const begin =
      reinterpret_cast<const PcDescription*>(debug_data() + Int(vm.nmethod.pcs_offset));
  const auto* const end = reinterpret_cast<const PcDescription*>(debug_data() + Int(end_field));
  if (begin >= end) return kNoScope;
  const int offset = static_cast<int>(pc - code_begin());
  const auto may_read = [](const PcDescription& entry) {
    return MayRead(reinterpret_cast<Address>(&entry));
  };
  const auto* const found = std::partition_point(begin, end, [&](const PcDescription& entry) {
    return may_read(entry) && entry.pc_offset < offset;
  });
  if (found == end || !may_read(*found)) return kNoScope;
  return !exact || found->pc_offset == offset ? found->scope : kNoScope;
}

Scope CodeBlob::ReadScope(int scope) const {
  const Address scopes = vm.nmethod.scopes_begin != kAbsent
                             ? Load(blob_ + vm.nmethod.scopes_begin)
                             : debug_data() + Int(vm.nmethod.scopes_offset);
  // Its three numbers take at most two words.
  if (!MayRead(scopes + scope) || !MayRead(scopes + scope + sizeof(Address)))
    return {0, 0, kNoScope};
  CompressedReader reader(scopes + scope);
  const int caller = static_cast<int>(reader.Unsigned());
  const uint32_t method_index = reader.Unsigned();
  // Both count from 1. Index 0 of the bytecodes stands for the method's entry.
  const int bytecode_index = std::max(static_cast<int>(reader.Unsigned()) - 1, 0);
  const Address slot = metadata() + (method_index - 1) * sizeof(Address);
  const Address method = method_index != 0 && MayRead(slot) ? Load(slot) : 0;
  return {method, bytecode_index, caller};
}

}  // namespace tailfin::jvm
