// A class file whose methods can be given new code. All else is written back byte for byte.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/jvm/instrument/classfile/constant_pool.hpp"

namespace tailfin::classfile {

struct Method {
  static constexpr uint16_t kStatic = 0x8;
  static constexpr uint16_t kNative = 0x100;
  static constexpr uint16_t kSynthetic = 0x1000;

  bool Has(uint16_t modifier) const { return (modifiers & modifier) != 0; }
  bool IsConstructor() const { return name == "<init>"; }

  uint16_t modifiers = 0;
  std::string_view name;
  std::string_view descriptor;
  std::string_view code;  // The body of the Code attribute; empty if there is none.
  std::string new_code;   // Unless it is empty, it is written in place of `code`.
};

// How an invokedynamic is linked. All numbers are indexes into the pool.
struct BootstrapMethod {
  uint16_t handle() const { return ByteReader(entry).U2(); }
  // 0 if there are fewer.
  uint16_t argument(size_t index) const {
    ByteReader reader(entry);
    reader.Take(4 + 2 * index);
    return reader.U2();
  }

  std::string_view entry;
  uint16_t new_handle = 0;  // Unless it is 0, it is written in place of handle().
};

class ClassFile {
 public:
  // The result keeps views of `bytes`. The code of methods is not looked at yet.
  static std::optional<ClassFile> Parse(std::string_view bytes);
  std::string Write() const;

  // With slashes.
  std::string_view name() const { return pool_.ClassName(this_class_); }
  std::string_view super_name() const { return pool_.ClassName(super_class_); }
  uint16_t this_class() const { return this_class_; }
  // Older classes are verified without a StackMapTable.
  bool has_stack_maps() const { return major_version_ >= 50; }
  ConstantPool& pool() { return pool_; }
  const ConstantPool& pool() const { return pool_; }
  std::span<Method> methods() { return methods_; }
  std::span<BootstrapMethod> bootstrap_methods() { return bootstrap_methods_; }

 private:
  Method ReadMember(ByteReader& reader) const;
  void ReadAttributes(ByteReader reader);

  std::string_view head_;
  std::string_view after_pool_;
  uint16_t major_version_ = 0;
  uint16_t this_class_ = 0;
  uint16_t super_class_ = 0;
  ConstantPool pool_;
  std::vector<Method> methods_;
  std::vector<BootstrapMethod> bootstrap_methods_;
};

}  // namespace tailfin::classfile
