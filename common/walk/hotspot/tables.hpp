// The tables in which HotSpot describes its own structures for debuggers.
#pragma once

#include <initializer_list>
#include <string_view>

#include "common/walk/hotspot/layout.hpp"

namespace tailfin::hotspot {

template <class Vm>
class Tables {
 public:
  // `find_export` gives the address of a symbol of libjvm.so, or 0.
  template <class FindExport>
  Tables(Vm vm, const FindExport& find_export) : vm_(vm) {
    const auto word = [&](const char* symbol) {
      const Address address = find_export(symbol);
      return address != 0 ? Load(vm_, address) : 0;
    };
    fields_ = {word("gHotSpotVMStructs"), word("gHotSpotVMStructEntryArrayStride"),
               word("gHotSpotVMStructEntryTypeNameOffset")};
    field_name_ = word("gHotSpotVMStructEntryFieldNameOffset");
    field_is_static_ = word("gHotSpotVMStructEntryIsStaticOffset");
    field_offset_ = word("gHotSpotVMStructEntryOffsetOffset");
    field_address_ = word("gHotSpotVMStructEntryAddressOffset");
    types_ = {word("gHotSpotVMTypes"), word("gHotSpotVMTypeEntryArrayStride"),
              word("gHotSpotVMTypeEntryTypeNameOffset")};
    type_size_ = word("gHotSpotVMTypeEntrySizeOffset");
  }

  bool complete() const { return complete_; }

  // The first of these "Type::field" names that exists: fields move and are renamed between JDKs.
  template <class... Names>
  Place Optional(Names... names) const {
    Place place = kAbsent;
    for (const char* name : {names...}) {
      if (place == kAbsent) place = Field(name);
    }
    return place;
  }

  template <class... Names>
  Place Required(Names... names) {
    return Require(Optional(names...));
  }

  Place SizeOf(std::string_view type) {
    const Address entry = Find(types_, type, "");
    return Require(entry != 0 ? Load<Place>(vm_, entry + type_size_) : kAbsent);
  }

  void RequireEither(Place one, Place other) { Require(one != kAbsent ? one : other); }

 private:
  // It ends with an entry that names no type.
  struct Table {
    Address first, stride, type_name;
  };

  bool IsText(Address text, std::string_view name) const {
    for (const char letter : name) {
      if (Load<char>(vm_, text++) != letter) return false;
    }
    return Load<char>(vm_, text) == '\0';
  }

  Address Find(const Table& table, std::string_view type, std::string_view field) const {
    constexpr int kMostEntries = 8192;
    Address entry = table.first;
    for (int count = 0; entry != 0 && count < kMostEntries; ++count, entry += table.stride) {
      const Address type_name = Load(vm_, entry + table.type_name);
      if (type_name == 0) break;
      if (IsText(type_name, type) &&
          (field.empty() || IsText(Load(vm_, entry + field_name_), field))) {
        return entry;
      }
    }
    return 0;
  }

  Place Require(Place place) {
    complete_ = complete_ && place != kAbsent;
    return place;
  }

  Place Field(std::string_view name) const {
    const size_t split = name.rfind("::");
    const std::string_view type(name.data(), split);
    name.remove_prefix(split + 2);
    const Address entry = Find(fields_, type, name);
    if (entry == 0) return kAbsent;
    const bool is_static = Load<int32_t>(vm_, entry + field_is_static_) != 0;
    return Load<Place>(vm_, entry + (is_static ? field_address_ : field_offset_));
  }

  [[no_unique_address]] Vm vm_;
  bool complete_ = true;
  Table fields_{}, types_{};
  Address field_name_, field_is_static_, field_offset_, field_address_, type_size_;
};

namespace detail {

template <class Tables>
void ReadThreads(Tables& tables, VmLayout& vm) {
  vm.thread = {
      .anchor = tables.Required("JavaThread::_anchor"),
      .stack_base = tables.Required("JavaThread::_stack_base", "Thread::_stack_base"),
      .stack_size = tables.Required("JavaThread::_stack_size", "Thread::_stack_size"),
      .mounted_id = tables.Optional("JavaThread::_monitor_owner_id"),
      .mounted_thread = tables.Optional("JavaThread::_vthread"),
      .os_thread = tables.Optional("JavaThread::_osthread", "Thread::_osthread"),
      .os_id = tables.Optional("OSThread::_thread_id"),
      .pthread = tables.Optional("OSThread::_pthread_id"),
  };
  vm.anchor = {
      .sp = tables.Required("JavaFrameAnchor::_last_Java_sp"),
      .pc = tables.Required("JavaFrameAnchor::_last_Java_pc"),
      .fp = tables.Required("JavaFrameAnchor::_last_Java_fp"),
      .in_call_wrapper = tables.Required("JavaCallWrapper::_anchor"),
      .in_upcall_data = tables.Optional("UpcallStub::FrameData::jfa"),
      .upcall_data = tables.Optional("UpcallStub::_frame_data_offset"),
  };
}

template <class Tables>
void ReadCode(Tables& tables, VmLayout& vm) {
  vm.code = {
      .single_heap = tables.Optional("CodeCache::_heap"),
      .heaps = tables.Optional("CodeCache::_heaps"),
      .array_length = tables.Required("GrowableArrayBase::_len", "GenericGrowableArray::_len"),
      .array_data = tables.Required("GrowableArray<int>::_data"),
      .memory = tables.Required("CodeHeap::_memory"),
      .segment_map = tables.Required("CodeHeap::_segmap"),
      .log2_segment_size = tables.Required("CodeHeap::_log2_segment_size"),
      .low = tables.Required("VirtualSpace::_low"),
      .high = tables.Required("VirtualSpace::_high"),
      .block_used = tables.Required("HeapBlock::Header::_used"),
      .block_size = tables.SizeOf("HeapBlock"),
      .interpreter = tables.Required("AbstractInterpreter::_code"),
      .queue_buffer = tables.Required("StubQueue::_stub_buffer"),
      .queue_limit = tables.Required("StubQueue::_buffer_limit"),
      .call_stub_return = tables.Required("StubRoutines::_call_stub_return_address"),
  };
  vm.blob = {
      .name = tables.Required("CodeBlob::_name"),
      .size = tables.Required("CodeBlob::_size"),
      .frame_size = tables.Required("CodeBlob::_frame_size"),
      .frame_complete = tables.Required("CodeBlob::_frame_complete_offset"),
      .code_begin = tables.Optional("CodeBlob::_code_begin"),
      .code_offset = tables.Optional("CodeBlob::_code_offset"),
      .data_offset = tables.Required("CodeBlob::_data_offset"),
      .mutable_data = tables.Optional("CodeBlob::_mutable_data"),
      .relocation_size = tables.Optional("CodeBlob::_relocation_size"),
  };
  vm.nmethod = {
      .method = tables.Required("nmethod::_method", "CompiledMethod::_method"),
      .verified_entry = tables.Optional("nmethod::_verified_entry_point"),
      .verified_entry_offset = tables.Optional("nmethod::_verified_entry_offset"),
      .stub_offset = tables.Required("nmethod::_stub_offset"),
      .original_pc_offset = tables.Required("nmethod::_orig_pc_offset"),
      .immutable_data = tables.Optional("nmethod::_immutable_data"),
      .pcs_offset = tables.Required("nmethod::_scopes_pcs_offset"),
      .dependencies_offset = tables.Optional("nmethod::_dependencies_offset"),
      .scopes_begin = tables.Optional("CompiledMethod::_scopes_data_begin"),
      .scopes_offset = tables.Optional("nmethod::_scopes_data_offset"),
      .metadata_offset = tables.Optional("nmethod::_metadata_offset"),
      .compile_id = tables.Required("nmethod::_compile_id"),
  };
  tables.RequireEither(vm.code.single_heap, vm.code.heaps);
  tables.RequireEither(vm.blob.code_begin, vm.blob.code_offset);
  tables.RequireEither(vm.nmethod.verified_entry, vm.nmethod.verified_entry_offset);
  tables.RequireEither(vm.nmethod.immutable_data, vm.nmethod.dependencies_offset);
  tables.RequireEither(vm.nmethod.scopes_begin, vm.nmethod.scopes_offset);
  tables.RequireEither(vm.nmethod.metadata_offset, vm.blob.mutable_data);
}

template <class Tables>
void ReadMetadata(Tables& tables, VmLayout& vm) {
  vm.method = {
      .const_method = tables.Required("Method::_constMethod"),
      .access_flags = tables.Required("Method::_access_flags"),
      .constants = tables.Required("ConstMethod::_constants"),
      .code_size = tables.Required("ConstMethod::_code_size"),
      .flags = tables.Required("ConstMethod::_flags", "ConstMethod::_flags._flags"),
      .number = tables.Required("ConstMethod::_method_idnum"),
      .name_index = tables.Required("ConstMethod::_name_index"),
      .signature_index = tables.Required("ConstMethod::_signature_index"),
      .const_method_size = tables.SizeOf("ConstMethod"),
      .pool_holder = tables.Required("ConstantPool::_pool_holder"),
      .pool_size = tables.SizeOf("ConstantPool"),
  };
  vm.klass = {
      .name = tables.Required("Klass::_name"),
      .super = tables.Required("Klass::_super"),
      .access_flags = tables.Required("Klass::_access_flags", "InstanceKlass::_access_flags"),
      .constants = tables.Required("InstanceKlass::_constants"),
      .instance_size = tables.SizeOf("InstanceKlass"),
      .in_mirror = tables.Required("java_lang_Class::_klass_offset"),
      .symbol_length = tables.Required("Symbol::_length"),
      .symbol_body = tables.Required("Symbol::_body"),
  };
}

template <class Tables>
void ReadHeap(const Tables& tables, VmLayout& vm) {
  vm.heap = {
      .base = tables.Optional("CompressedOops::_base", "CompressedOops::_narrow_oop._base",
                              "Universe::_narrow_oop._base"),
      .shift = tables.Optional("CompressedOops::_shift", "CompressedOops::_narrow_oop._shift",
                               "Universe::_narrow_oop._shift"),
      .thread_object = tables.Optional("JavaThread::_threadObj"),
      .instance_bytes = tables.Optional("Klass::_layout_helper"),
  };
  vm.g1 = {
      .heap = tables.Optional("Universe::_collectedHeap"),
      .manager = tables.Optional("G1CollectedHeap::_hrm"),
      .table = tables.Optional("G1HeapRegionManager::_regions", "HeapRegionManager::_regions"),
      .biased_base = tables.Optional("G1HeapRegionTable::_biased_base"),
      .shift = tables.Optional("G1HeapRegionTable::_shift_by"),
      .type = tables.Optional("G1HeapRegion::_type", "HeapRegion::_type"),
      .tag = tables.Optional("G1HeapRegionType::_tag", "HeapRegionType::_tag"),
  };
}

template <class Tables>
void ReadFlags(Tables& tables, VmLayout& vm) {
  vm.flag = {
      .all = tables.Required("JVMFlag::flags", "Flag::flags"),
      .count = tables.Required("JVMFlag::numFlags", "Flag::numFlags"),
      .size = tables.SizeOf(vm.version < 11 ? "Flag" : "JVMFlag"),
      .name = tables.Required("JVMFlag::_name", "Flag::_name"),
      .value = tables.Required("JVMFlag::_addr", "Flag::_addr"),
      .origin = tables.Required("JVMFlag::_flags", "Flag::_flags"),
  };
}

}  // namespace detail

// The layout is not known if the JVM is too new, or lacks something that a walk cannot do without.
template <class Vm>
VmLayout ReadLayout(Vm vm, Tables<Vm> tables) {
  VmLayout layout{};
  const Place major = tables.Required("Abstract_VM_Version::_vm_major_version");
  if (major == kAbsent) return layout;
  // Before 9, HotSpot had version numbers of its own.
  const bool is_8 = tables.Optional("Abstract_VM_Version::_vm_security_version") == kAbsent;
  layout.version = is_8 ? 8 : Load<int>(vm, major);
  if (layout.version > kNewestKnownJdk) return layout;
  detail::ReadThreads(tables, layout);
  detail::ReadCode(tables, layout);
  detail::ReadMetadata(tables, layout);
  detail::ReadHeap(tables, layout);
  detail::ReadFlags(tables, layout);
  layout.is_known = tables.complete();
  return layout;
}

}  // namespace tailfin::hotspot
