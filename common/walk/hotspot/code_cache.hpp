// Views of the code that HotSpot generates. The cache only grows, so a look-up is safe for any
// address; a blob holds as long as a frame on the stack runs it. A stale address may lead to one
// that is being built or freed, so pointers out of a blob are not trusted.
#pragma once

#include <algorithm>
#include <atomic>
#include <string_view>

#include "common/walk/hotspot/metadata.hpp"

namespace tailfin::hotspot {

// An instruction of compiled code has a scope for its method, and one for each method inlined
// there.
struct Scope {
  Address method;
  int bytecode_index;
  int caller;  // The scope that this one is inlined in, or kNoScope.
};
inline constexpr int kNoScope = 0;

// A compiled method, or one of the VM's stubs.
template <class Vm>
class CodeBlob {
 public:
  // Blank if `pc` is in no blob.
  static CodeBlob Containing(Address pc, Vm vm = {});

  explicit operator bool() const { return blob_ != 0; }
  bool Contains(Address pc) const { return pc - blob_ < Address(Int(vm_->blob.size)); }
  std::string_view name() const { return vm_.Text(Load(vm_, blob_ + vm_->blob.name)); }
  // The size includes the return address. It is 0 if it has no frame of a fixed size.
  size_t frame_bytes() const { return std::max(Int(vm_->blob.frame_size), 0) * sizeof(Address); }
  bool HasBuiltFrameAt(Address pc) const;
  // Where the frame of a stub that C code calls keeps its anchor, from the frame's stack pointer.
  Place upcall_anchor() const;

  // An adapter converts between the calling conventions of interpreted and compiled code.
  bool is_adapter() const { return name().find("adapter") != std::string_view::npos; }

  // The blobs of all compiled methods point to one name. Keeping its address saves comparing text
  // for every frame.
  bool is_compiled_method() const {
    return Load(vm_, blob_ + vm_->blob.name) ==
               vm_.compiled_name().load(std::memory_order_relaxed) ||
           HasCompiledName();
  }
  bool is_native_wrapper() const { return name() == "native nmethod"; }

  // The rest is for those two kinds.
  Address method() const { return Load(vm_, blob_ + vm_->nmethod.method); }
  Address verified_entry() const;
  Address stubs_begin() const { return blob_ + Int(vm_->nmethod.stub_offset); }
  // Where a deoptimized frame keeps the address that its callee was to return to.
  Address OriginalPcSlot(Address sp) const { return sp + Int(vm_->nmethod.original_pc_offset); }

  // Tells the call that returns to `pc` from every other, also in code that was there before.
  uint64_t CallId(Address pc) const {
    return uint64_t{Load<uint32_t>(vm_, blob_ + vm_->nmethod.compile_id)} << 32 | (pc - blob_);
  }
  // The innermost scope of the call that returns to `pc`; kNoScope if no call does.
  int ScopeOfCall(Address pc) const { return FindScope(pc, true); }
  // The innermost scope of the instruction that ends at or after `pc`.
  int ScopeNear(Address pc) const { return FindScope(pc, false); }
  Scope ReadScope(int scope) const;

 private:
  CodeBlob(Address blob, Vm vm) : vm_(vm), blob_(blob) {}

  int Int(Place field) const { return Load<int>(vm_, blob_ + field); }
  Address code_begin() const;
  Address debug_data() const;
  Address metadata() const;
  int FindScope(Address pc, bool exact) const;
  bool HasCompiledName() const;

  [[no_unique_address]] Vm vm_;
  Address blob_;
};

// The part of the cache whose committed memory holds `pc`, or 0.
template <class Vm>
[[gnu::always_inline]] inline Address HeapContaining(Address pc, Vm vm) {
  constexpr uint32_t kMostHeaps = 8;
  Address heaps = vm->code.single_heap;
  uint32_t count = 1;
  if (vm->code.heaps != kAbsent) {
    const Address array = Load(vm, vm->code.heaps);
    if (array == 0) return 0;
    heaps = Load(vm, array + vm->code.array_data);
    count = std::min(Load<uint32_t>(vm, array + vm->code.array_length), kMostHeaps);
  }
  for (uint32_t index = 0; index < count; ++index) {
    const Address heap = Load(vm, heaps + index * sizeof(Address));
    const Address memory = heap + vm->code.memory;
    if (heap != 0 && pc >= Load(vm, memory + vm->code.low) &&
        pc < Load(vm, memory + vm->code.high)) {
      return heap;
    }
  }
  return 0;
}

template <class Vm>
bool IsInCodeCache(Address pc, Vm vm) {
  return HeapContaining(pc, vm) != 0;
}

template <class Vm>
inline bool IsInInterpreter(Address pc, Vm vm) {
  const Address queue = Load(vm, vm->code.interpreter);
  return queue != 0 && pc - Load(vm, queue + vm->code.queue_buffer) <
                           Load<uint32_t>(vm, queue + vm->code.queue_limit);
}

// A byte for each segment of a heap says how far to step back towards the start of its block.
template <class Vm>
CodeBlob<Vm> CodeBlob<Vm>::Containing(Address pc, Vm vm) {
  constexpr uint8_t kFreeSegment = 0xff;
  constexpr Address kPage = 4096;
  const Address heap = HeapContaining(pc, vm);
  if (heap == 0) return CodeBlob(0, vm);
  const Address start = Load(vm, heap + vm->code.memory + vm->code.low);
  const Address map = Load(vm, heap + vm->code.segment_map + vm->code.low);
  const int shift = Load<int>(vm, heap + vm->code.log2_segment_size);
  size_t segment = (pc - start) >> shift;
  // The map grows after its heap.
  if (!vm.MayRead((map + segment) & ~(kPage - 1))) return CodeBlob(0, vm);
  while (const uint8_t step = Load<uint8_t>(vm, map + segment)) {
    if (step == kFreeSegment || step > segment) return CodeBlob(0, vm);
    segment -= step;
  }
  const Address block = start + (segment << shift);
  const CodeBlob blob(block + vm->code.block_size, vm);
  return Load<uint8_t>(vm, block + vm->code.block_used) != 0 && blob.Contains(pc) ? blob
                                                                                  : CodeBlob(0, vm);
}

template <class Vm>
bool CodeBlob<Vm>::HasCompiledName() const {
  const Address text = Load(vm_, blob_ + vm_->blob.name);
  if (name() != "nmethod") return false;
  vm_.compiled_name().store(text, std::memory_order_relaxed);
  return true;
}

template <class Vm>
bool CodeBlob<Vm>::HasBuiltFrameAt(Address pc) const {
  // The field has 16 bits in later JDKs, and never a value that needs more.
  const int16_t offset = Load<int16_t>(vm_, blob_ + vm_->blob.frame_complete);
  return offset >= 0 && pc >= code_begin() + offset;
}

template <class Vm>
Place CodeBlob<Vm>::upcall_anchor() const {
  if (vm_->anchor.upcall_data == kAbsent) return kAbsent;
  return Int(vm_->anchor.upcall_data) + vm_->anchor.in_upcall_data;
}

template <class Vm>
Address CodeBlob<Vm>::code_begin() const {
  if (vm_->blob.code_begin != kAbsent) return Load(vm_, blob_ + vm_->blob.code_begin);
  return blob_ + Int(vm_->blob.code_offset);
}

template <class Vm>
Address CodeBlob<Vm>::verified_entry() const {
  if (vm_->nmethod.verified_entry != kAbsent) return Load(vm_, blob_ + vm_->nmethod.verified_entry);
  return code_begin() + Load<uint16_t>(vm_, blob_ + vm_->nmethod.verified_entry_offset);
}

// JDK 23 moved the debug information out of the blob, and 25 the metadata.
template <class Vm>
Address CodeBlob<Vm>::debug_data() const {
  return vm_->nmethod.immutable_data != kAbsent ? Load(vm_, blob_ + vm_->nmethod.immutable_data)
                                                : blob_;
}

template <class Vm>
Address CodeBlob<Vm>::metadata() const {
  if (vm_->blob.mutable_data != kAbsent) {
    return Load(vm_, blob_ + vm_->blob.mutable_data) + Int(vm_->blob.relocation_size);
  }
  if (vm_->nmethod.immutable_data == kAbsent) return blob_ + Int(vm_->nmethod.metadata_offset);
  return blob_ + Int(vm_->blob.data_offset) +
         Load<uint16_t>(vm_, blob_ + vm_->nmethod.metadata_offset);
}

template <class Vm>
int CodeBlob<Vm>::FindScope(Address pc, bool exact) const {
  // HotSpot's PcDesc, the same in every JDK, begins with the offset of a pc and its scope.
  constexpr Address kEntrySize = 4 * sizeof(int);
  const Place end_field = vm_->nmethod.immutable_data != kAbsent ? vm_->nmethod.scopes_offset
                                                                 : vm_->nmethod.dependencies_offset;
  Address found = debug_data() + Int(vm_->nmethod.pcs_offset);
  const Address end = debug_data() + Int(end_field);
  if (found >= end) return kNoScope;
  const int offset = static_cast<int>(pc - code_begin());
  for (size_t count = (end - found) / kEntrySize; count > 0;) {
    const size_t half = count / 2;
    const Address middle = found + half * kEntrySize;
    const bool is_before = vm_.MayRead(middle) && Load<int>(vm_, middle) < offset;
    if (is_before) found = middle + kEntrySize;
    count = is_before ? count - half - 1 : half;
  }
  if (found == end || !vm_.MayRead(found)) return kNoScope;
  return !exact || Load<int>(vm_, found) == offset ? Load<int>(vm_, found + sizeof(int)) : kNoScope;
}

template <class Vm>
Scope CodeBlob<Vm>::ReadScope(int scope) const {
  const Address scopes = vm_->nmethod.scopes_begin != kAbsent
                             ? Load(vm_, blob_ + vm_->nmethod.scopes_begin)
                             : debug_data() + Int(vm_->nmethod.scopes_offset);
  // Its three numbers take at most two words.
  if (!vm_.MayRead(scopes + scope) || !vm_.MayRead(scopes + scope + sizeof(Address)))
    return {0, 0, kNoScope};
  CompressedReader<Vm> reader(scopes + scope, vm_);
  const int caller = static_cast<int>(reader.Unsigned());
  const uint32_t method_index = reader.Unsigned();
  // Both count from 1. Index 0 of the bytecodes stands for the method's entry.
  const int bytecode_index = std::max(static_cast<int>(reader.Unsigned()) - 1, 0);
  const Address slot = metadata() + (method_index - 1) * sizeof(Address);
  const Address method = method_index != 0 && vm_.MayRead(slot) ? Load(vm_, slot) : 0;
  return {method, bytecode_index, caller};
}

}  // namespace tailfin::hotspot
