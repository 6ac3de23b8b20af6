// Where HotSpot keeps things, and how this folder reaches them.
//
// Everything here is generic over a `Vm`: a small value that stands for one JVM. The agent's reads
// its own memory, and another reads that of a different process. It has:
//
//   const VmLayout* operator->()
//   void Read(Address, void* to, size_t)     faults, or gives zeros, where there is no memory
//   bool MayRead(Address)                    whether a guarded Read of that word does no harm
//   bool Guarded(function)                   calls it; false if one of its reads has faulted
//   std::string_view Bytes(Address, size_t)
//   std::string_view Text(Address)           up to a NUL; empty if the address leads nowhere
//   std::atomic<Address>& compiled_name()    a word for CodeBlob to keep an address in; 1 at first
#pragma once

#include <cstdint>

namespace tailfin::hotspot {

using Address = uintptr_t;

template <class T = Address, class Vm>
[[gnu::always_inline]] inline T Load(const Vm& vm, Address address) {
  T value;
  vm.Read(address, &value, sizeof value);
  return value;
}

// A field's offset, a static field's address or a type's size; kAbsent if this JDK has none.
using Place = intptr_t;
inline constexpr Place kAbsent = -1;

// The tables give offsets but not what the words mean, and that changes between JDKs. So the memory
// of a JDK that is newer than the newest under test is never read.
inline constexpr int kNewestKnownJdk = 25;

struct VmLayout {
  int version = 0;        // 8, 11, 17 and so on.
  bool is_known = false;  // Unless it is, the rest must not be used.

  struct {
    Place anchor, stack_base, stack_size, mounted_id, mounted_thread, os_thread, os_id, pthread;
  } thread;
  struct {
    Place sp, pc, fp, in_call_wrapper, in_upcall_data, upcall_data;
  } anchor;
  struct {
    Place single_heap, heaps, array_length, array_data;
    Place memory, segment_map, log2_segment_size, low, high, block_used, block_size;
    Place interpreter, queue_buffer, queue_limit, call_stub_return;
  } code;
  struct {
    Place name, size, frame_size, frame_complete, code_begin, code_offset, data_offset;
    Place mutable_data, relocation_size;
  } blob;
  struct {
    Place method, verified_entry, verified_entry_offset, stub_offset, original_pc_offset;
    Place immutable_data, pcs_offset, dependencies_offset, scopes_begin, scopes_offset;
    Place metadata_offset, compile_id;
  } nmethod;
  struct {
    Place const_method, access_flags, constants, code_size, flags, number, name_index;
    Place signature_index, const_method_size, pool_holder, pool_size;
  } method;
  struct {
    Place name, super, access_flags, constants, instance_size, in_mirror, symbol_length,
        symbol_body;
  } klass;
  struct {
    Place all, count, size, name, value, origin;
  } flag;
  struct {
    Place base, shift, thread_object, instance_bytes;
  } heap;
  struct {
    Place heap, manager, table, biased_base, shift, type, tag;
  } g1;
};

}  // namespace tailfin::hotspot
