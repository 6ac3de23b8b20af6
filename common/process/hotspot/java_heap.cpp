#include "common/process/hotspot/java_heap.hpp"

#include <bit>

#include "common/base/text.hpp"
#include "common/process/symbols/process_memory.hpp"
#include "common/walk/hotspot/metadata.hpp"

namespace tailfin::hotspot {
namespace {

constexpr JavaField kStringValue{"java/lang/String", "value"};
constexpr JavaField kStringCoder{"java/lang/String", "coder"};

bool IsSymbol(RemoteVm vm, Address symbol, std::string_view text) {
  return Load<uint16_t>(vm, symbol + vm->klass.symbol_length) == text.size() &&
         SymbolText(vm, symbol) == text;
}

int LoadShift(RemoteVm vm, Place place) { return Load<int>(vm, place) & 31; }

}  // namespace

JavaHeap::JavaHeap(RemoteVm vm, const Tables<RemoteVm>& tables)
    : vm_(vm),
      loaders_{tables.Optional("ClassLoaderDataGraph::_head"),
               tables.Optional("ClassLoaderData::_next"),
               tables.Optional("ClassLoaderData::_klasses"), tables.Optional("Klass::_next_link"),
               tables.Optional("Klass::_java_mirror")},
      field_array_(tables.Optional("InstanceKlass::_fields")),
      field_count_(tables.Optional("InstanceKlass::_java_fields_count")),
      field_stream_(tables.Optional("InstanceKlass::_fieldinfo_stream")),
      array_data_(tables.Optional("Array<u2>::_data")),
      has_compressed_pointers_(IsFlagOn("UseCompressedOops")),
      has_compressed_classes_(IsFlagOn("UseCompressedClassPointers")),
      has_compact_headers_(IsFlagOn("UseCompactObjectHeaders")),
      leaves_forwarding_(IsFlagOn("UseShenandoahGC")),
      pointer_base_(Load(vm, vm->heap.base)),
      pointer_shift_(LoadShift(vm, vm->heap.shift)) {
  class_base_ = Load(vm, tables.Optional("CompressedKlassPointers::_base",
                                         "CompressedKlassPointers::_narrow_klass._base",
                                         "Universe::_narrow_klass._base"));
  class_shift_ = LoadShift(vm, tables.Optional("CompressedKlassPointers::_shift",
                                               "CompressedKlassPointers::_narrow_klass._shift",
                                               "Universe::_narrow_klass._shift"));
  const Address heap = Load(vm, tables.Optional("Universe::_collectedHeap"));
  collections_ = heap + tables.Optional("CollectedHeap::_total_collections");
  is_collecting_ =
      heap + tables.Optional("CollectedHeap::_is_stw_gc_active", "CollectedHeap::_is_gc_active");
  if (IsFlagOn("UseZGC")) FindZgcMask(tables);
}

bool JavaHeap::IsFlagOn(std::string_view name) const {
  constexpr size_t kMostFlags = 4096;
  const Address flags = Load(vm_, vm_->flag.all);
  const size_t count = std::min(Load<size_t>(vm_, vm_->flag.count), kMostFlags);
  for (size_t index = 0; index < count; ++index) {
    const Address flag = flags + index * vm_->flag.size;
    if (vm_.Text(Load(vm_, flag + vm_->flag.name)) == name) {
      return Load<uint8_t>(vm_, Load(vm_, flag + vm_->flag.value)) != 0;
    }
  }
  return false;
}

// ZGC exports its variables through a table of pointers. JDK 21 to 23 have two ZGCs, and a table
// for each.
void JavaHeap::FindZgcMask(const Tables<RemoteVm>& tables) {
  has_zgc_generations_ = vm_->version > 23 || IsFlagOn("ZGenerational");
  const bool is_second = !has_zgc_generations_ && vm_->version >= 21;
  const Place table = tables.Optional(is_second ? "XGlobalsForVMStructs::_instance_p"
                                                : "ZGlobalsForVMStructs::_instance_p");
  const Place mask =
      tables.Optional(has_zgc_generations_ ? "ZGlobalsForVMStructs::_ZPointerLoadBadMask"
                      : is_second          ? "XGlobalsForVMStructs::_XAddressBadMask"
                                           : "ZGlobalsForVMStructs::_ZAddressBadMask");
  zgc_bad_mask_ = Load(vm_, Load(vm_, table) + mask);
}

uint64_t JavaHeap::CollectorState() const {
  const auto read = [&](Address address, size_t size) {
    uint64_t value = 0;
    symbols::ReadProcessMemory(vm_.memory().pid(), address, size)
        .copy(reinterpret_cast<char*>(&value), size);
    return value;
  };
  return 2 * read(collections_, sizeof(uint32_t)) + (read(is_collecting_, 1) != 0 ? 1 : 0);
}

Object JavaHeap::Decode(Address pointer) const {
  if (zgc_bad_mask_ != 0) {
    const bool is_stale = distrusts_ || (pointer & Load(vm_, zgc_bad_mask_)) != 0;
    if (!has_zgc_generations_) return {pointer, is_stale};
    // One of four bits tells the age of the pointer, and the address begins just above that bit.
    constexpr Address kAgeBits = 0xf000;
    const int shift = std::bit_width(pointer & kAgeBits);
    return {shift != 0 ? pointer >> shift : 0, is_stale};
  }
  if (pointer != 0 && leaves_forwarding_) {
    // Shenandoah leaves the new address in the old copy's header.
    constexpr Address kForwarded = 3;
    const Address header = Load(vm_, pointer);
    if ((header & kForwarded) == kForwarded) pointer = header & ~kForwarded;
  }
  return {pointer, distrusts_};
}

Object JavaHeap::FromVmField(Address field) const {
  const Address word = Load(vm_, field);
  return Decode(vm_->version >= 16 && word != 0 ? Load(vm_, word) : word);
}

Object JavaHeap::At(Address place) const {
  if (place == 0) return {};
  if (!has_compressed_pointers_) return Decode(Load(vm_, place));
  const Address compressed = Load<uint32_t>(vm_, place);
  return Decode(compressed != 0 ? pointer_base_ + (compressed << pointer_shift_) : 0);
}

Object JavaHeap::Follow(Object object, const JavaField& field) {
  Object found = At(PlaceOf(object, field));
  found.is_stale |= object.is_stale || distrusts_;
  return found;
}

// The boot loader is the last in the list.
Address JavaHeap::FindBootClass(std::string_view name) const {
  constexpr int kMostSteps = 1 << 18, kStepsInCache = 1024;
  if (loaders_.first == kAbsent || loaders_.classes == kAbsent) return 0;
  int steps = 0;
  const auto may_step = [&] {
    if (++steps % kStepsInCache == 0) vm_.memory().Forget();
    return steps < kMostSteps;
  };
  Address loader = Load(vm_, loaders_.first);
  while (Load(vm_, loader + loaders_.next) != 0 && may_step())
    loader = Load(vm_, loader + loaders_.next);
  for (Address klass = Load(vm_, loader + loaders_.classes); klass != 0 && may_step();
       klass = Load(vm_, klass + loaders_.next_class)) {
    if (IsSymbol(vm_, Load(vm_, klass + vm_->klass.name), name)) return klass;
  }
  return 0;
}

Address JavaHeap::PlaceOfStatic(Address klass, std::string_view name) const {
  const Object mirror = klass != 0 ? FromVmField(klass + loaders_.mirror) : Object();
  const Address offset = mirror ? FindOffset(klass, name) : 0;
  return offset != 0 ? mirror.address + offset : 0;
}

Address JavaHeap::LengthOffset() const {
  return has_compact_headers_ ? 8 : has_compressed_classes_ ? 12 : 16;
}

std::vector<Object> JavaHeap::Elements(Object array) const {
  constexpr size_t kMostElements = 1 << 22;
  if (!Class<RemoteVm>(ClassOf(array), vm_).name().starts_with("[L")) return {};
  const Address size = has_compressed_pointers_ ? 4 : 8, alignment = vm_->version >= 23 ? size : 8;
  const Address first =
      array.address + (LengthOffset() + sizeof(int32_t) + alignment - 1) / alignment * alignment;
  const size_t count =
      std::min<size_t>(Load<uint32_t>(vm_, array.address + LengthOffset()), kMostElements);
  std::vector<Object> elements;
  for (size_t index = 0; index < count; ++index) {
    if (const Object element = At(first + index * size)) elements.push_back(element);
  }
  return elements;
}

Address JavaHeap::ClassOf(Object object) const {
  constexpr int kClassInCompactHeader = 42;
  if (!object) return 0;
  if (!has_compressed_classes_) return Load(vm_, object.address + sizeof(Address));
  const Address compressed = has_compact_headers_
                                 ? Load(vm_, object.address) >> kClassInCompactHeader
                                 : Load<uint32_t>(vm_, object.address + sizeof(Address));
  return compressed != 0 ? class_base_ + (compressed << class_shift_) : 0;
}

Address JavaHeap::FindClass(Object object, std::string_view name) const {
  constexpr int kDeepestClass = 64;
  Address klass = ClassOf(object);
  for (int depth = 0; depth < kDeepestClass && IsPointer(klass); ++depth) {
    if (IsSymbol(vm_, Load(vm_, klass + vm_->klass.name), name)) return klass;
    klass = Load(vm_, klass + vm_->klass.super);
  }
  return 0;
}

// Only classes of the JDK are asked for, so each name stands for one class, which stays.
Address JavaHeap::PlaceOf(Object object, const JavaField& field) {
  const Address klass = FindClass(object, field.holder);
  if (klass == 0) return 0;
  Address& offset = offsets_[field];
  if (offset == 0) offset = FindOffset(klass, field.name);
  return offset != 0 ? object.address + offset : 0;
}

Address JavaHeap::FindOffset(Address klass, std::string_view name) const {
  const Address pool = Load(vm_, klass + vm_->klass.constants) + vm_->method.pool_size;
  const auto is_named = [&](Address index) {
    return IsSymbol(vm_, Load(vm_, pool + index * sizeof(Address)), name);
  };
  if (field_stream_ == kAbsent) {
    // Six numbers for each field: modifiers, name, type, constant, and the offset above two tag
    // bits.
    constexpr Address kFieldSize = 12, kName = 2, kOffset = 8;
    Address field = Load(vm_, klass + field_array_) + array_data_;
    for (auto left = Load<uint16_t>(vm_, klass + field_count_); left > 0; --left) {
      if (is_named(Load<uint16_t>(vm_, field + kName)))
        return Load<uint32_t>(vm_, field + kOffset) >> 2;
      field += kFieldSize;
    }
    return 0;
  }
  // From JDK 21 on they are compressed, and three of a field's flags each add a number.
  constexpr uint32_t kFlagsWithNumbers = 0b10101;
  CompressedReader<RemoteVm> stream(Load(vm_, klass + field_stream_) + array_data_, vm_);
  const auto count = static_cast<uint16_t>(stream.Unsigned());
  stream.Unsigned();  // The count of the fields that the VM has added, which come last.
  for (uint16_t left = count; left > 0; --left) {
    std::array<uint32_t, 5> numbers{};
    for (uint32_t& number : numbers) number = stream.Unsigned();
    const auto [name_index, type, offset, modifiers, flags] = numbers;
    if (is_named(name_index)) return offset;
    for (int more = std::popcount(flags & kFlagsWithNumbers); more > 0; --more) stream.Unsigned();
  }
  return 0;
}

std::string JavaHeap::Text(Object string) {
  const Object array = Follow(string, kStringValue);
  const bool has_chars = vm_->version == 8;
  if (!IsInstance(array, has_chars ? "[C" : "[B")) return "";
  const Address length = LengthOffset();
  // Before JDK 23 the elements begin at a whole word.
  const Address header = length + sizeof(int32_t);
  const Address first = array.address + (vm_->version >= 23 ? header : (header + 7) / 8 * 8);
  const bool is_wide = has_chars || Number<uint8_t>(string, kStringCoder) != 0;
  const size_t count =
      Load<uint32_t>(vm_, array.address + length) / (is_wide && !has_chars ? 2 : 1);
  std::u16string units(std::min(count, CachedMemory::kLongestText), u'\0');
  for (size_t index = 0; index < units.size(); ++index) {
    units[index] =
        is_wide ? Load<char16_t>(vm_, first + 2 * index) : Load<uint8_t>(vm_, first + index);
  }
  return Utf8(units);
}

}  // namespace tailfin::hotspot
