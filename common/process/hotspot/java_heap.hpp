// The Java objects of another process. A field is found by its name, in HotSpot's own description
// of the class, and is read only from an instance of that class.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/process/hotspot/remote_vm.hpp"
#include "common/walk/hotspot/tables.hpp"

namespace tailfin::hotspot {

struct Object {
  Address address = 0;
  // A collector may have moved it, and put another object in its place. ZGC corrects a pointer only
  // when somebody uses it, so there this is the usual state of what a waiting thread refers to.
  bool is_stale = false;

  explicit operator bool() const { return address != 0; }
};

struct JavaField {
  std::string_view holder;  // With slashes.
  std::string_view name;
  auto operator<=>(const JavaField&) const = default;
};

class JavaHeap {
 public:
  JavaHeap(RemoteVm vm, const Tables<RemoteVm>& tables);

  // It changes when a collection begins or ends. It is read anew each time.
  uint64_t CollectorState() const;
  // While objects may be moving, all count as stale.
  void Distrust(bool distrusts) { distrusts_ = distrusts; }
  static bool IsCollecting(uint64_t collector_state) { return collector_state % 2 != 0; }

  // For a field of one of the VM's own structures, which is a handle from JDK 16 on.
  Object FromVmField(Address field) const;
  // These give zero unless the object has the field.
  Object Follow(Object object, const JavaField& field);
  template <class T>
  T Number(Object object, const JavaField& field) {
    const Address place = PlaceOf(object, field);
    return place != 0 ? Load<T>(vm_, place) : 0;
  }
  // These two are for classes of the JDK. The first gives 0 if it is not loaded.
  Address FindBootClass(std::string_view name) const;
  Address PlaceOfStatic(Address klass, std::string_view name) const;
  // The object that a field at this address refers to.
  Object At(Address place) const;
  std::vector<Object> Elements(Object array) const;
  // In UTF-8; empty unless it is a String.
  std::string Text(Object string);

  Address ClassOf(Object object) const;
  bool IsInstance(Object object, std::string_view class_name) const {
    return FindClass(object, class_name) != 0;
  }

 private:
  bool IsFlagOn(std::string_view name) const;
  void FindZgcMask(const Tables<RemoteVm>& tables);
  Object Decode(Address pointer) const;
  Address LengthOffset() const;
  Address FindClass(Object object, std::string_view name) const;
  Address PlaceOf(Object object, const JavaField& field);
  Address FindOffset(Address klass, std::string_view name) const;

  RemoteVm vm_;
  struct {
    Place first, next, classes, next_class, mirror;
  } loaders_;
  Place field_array_, field_count_, field_stream_, array_data_;
  Address collections_ = 0, is_collecting_ = 0;  // The addresses of the collector's variables.
  bool has_compressed_pointers_, has_compressed_classes_, has_compact_headers_, leaves_forwarding_;
  Address pointer_base_, class_base_ = 0;
  int pointer_shift_, class_shift_ = 0;
  Address zgc_bad_mask_ = 0;  // The address of the bits that mark a pointer as out of date.
  bool has_zgc_generations_ = false;
  bool distrusts_ = false;
  std::map<JavaField, Address> offsets_;
};

}  // namespace tailfin::hotspot
