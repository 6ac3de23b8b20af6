// Views of the code that HotSpot generates. They neither lock nor allocate. The cache only grows,
// so a look-up is safe for any address; a blob holds as long as a frame on the stack runs it. A
// stale address may lead to one that is being built or freed, so pointers out of a blob are not
// trusted.
#pragma once

#include <algorithm>
#include <atomic>
#include <string_view>

#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {

// An instruction of compiled code has a scope for its method, and one for each method inlined
// there.
struct Scope {
  Address method;
  int bytecode_index;
  int caller;  // The scope that this one is inlined in, or kNoScope.
};
inline constexpr int kNoScope = 0;

// A compiled method, or one of the VM's stubs.
class CodeBlob {
 public:
  // Blank if `pc` is in no blob.
  static CodeBlob Containing(Address pc);

  explicit operator bool() const { return blob_ != 0; }
  bool Contains(Address pc) const { return pc - blob_ < Address(Int(vm.blob.size)); }
  std::string_view name() const;
  // The size includes the return address. It is 0 if it has no frame of a fixed size.
  size_t frame_bytes() const { return std::max(Int(vm.blob.frame_size), 0) * sizeof(Address); }
  bool HasBuiltFrameAt(Address pc) const;
  // Where the frame of a stub that C code calls keeps its anchor, from the frame's stack pointer.
  Place upcall_anchor() const;

  // An adapter converts between the calling conventions of interpreted and compiled code.
  bool is_adapter() const { return name().find("adapter") != std::string_view::npos; }

  bool is_compiled_method() const {
    return Load(blob_ + vm.blob.name) == compiled_name_.load(std::memory_order_relaxed) ||
           HasCompiledName();
  }
  bool is_native_wrapper() const { return name() == "native nmethod"; }

  // The rest is for those two kinds.
  Address method() const { return Load(blob_ + vm.nmethod.method); }
  Address verified_entry() const;
  Address stubs_begin() const { return blob_ + Int(vm.nmethod.stub_offset); }
  // Where a deoptimized frame keeps the address that its callee was to return to.
  Address OriginalPcSlot(Address sp) const { return sp + Int(vm.nmethod.original_pc_offset); }

  // Tells the call that returns to `pc` from every other, also in code that was there before.
  uint64_t CallId(Address pc) const {
    return uint64_t{Load<uint32_t>(blob_ + vm.nmethod.compile_id)} << 32 | (pc - blob_);
  }
  // The innermost scope of the call that returns to `pc`; kNoScope if no call does.
  int ScopeOfCall(Address pc) const { return FindScope(pc, true); }
  // The innermost scope of the instruction that ends at or after `pc`.
  int ScopeNear(Address pc) const { return FindScope(pc, false); }
  Scope ReadScope(int scope) const;

 private:
  explicit CodeBlob(Address blob) : blob_(blob) {}

  int Int(Place field) const { return Load<int>(blob_ + field); }
  Address code_begin() const;
  Address debug_data() const;
  Address metadata() const;
  int FindScope(Address pc, bool exact) const;
  bool HasCompiledName() const;

  // The blobs of all compiled methods point to one name. Keeping its address saves comparing text
  // for every frame.
  static inline constinit std::atomic<Address> compiled_name_{1};  // Guards no data.
  Address blob_;
};

bool IsInCodeCache(Address pc);

inline bool IsInInterpreter(Address pc) {
  const Address queue = Load(vm.code.interpreter);
  return queue != 0 &&
         pc - Load(queue + vm.code.queue_buffer) < Load<uint32_t>(queue + vm.code.queue_limit);
}

}  // namespace tailfin::jvm
