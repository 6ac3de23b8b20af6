// Reads the objects of CPython in another process. What is not as expected reads as empty.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "common/process/python/layout.hpp"

namespace tailfin::python {

// 0 if it does not lie within `bytes`.
template <class T = Address>
T ValueAt(std::string_view bytes, uint64_t offset) {
  T value = 0;
  if (offset < bytes.size() && sizeof value <= bytes.size() - offset)
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value, offset);
  return value;
}

// From 3.14 on, the low bits of a reference in a frame say how it is counted.
inline Address Untagged(Address reference) { return reference & ~Address{3}; }

class Objects {
 public:
  Objects(pid_t pid, const Layout& layout) : pid_(pid), layout_(layout) {}

  pid_t pid() const { return pid_; }
  const Layout& layout() const { return layout_; }

  std::string Read(Address address, size_t size) const;
  Address Word(Address address) const { return ValueAt(Read(address, sizeof address), 0); }
  bool IsTypeNamed(Address type, std::string_view name) const;
  // The UTF-8 of a `str` of up to 1,024 characters.
  std::string Text(Address object) const;
  std::string Bytes(Address object) const;
  // For an instance of a class that is written in Python.
  Address Attribute(Address object, std::string_view name) const;

 private:
  Address FindValue(Address keys, Address values, std::string_view name) const;

  pid_t pid_;
  Layout layout_;
};

}  // namespace tailfin::python
