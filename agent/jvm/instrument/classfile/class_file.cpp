#include "agent/jvm/instrument/classfile/class_file.hpp"

namespace tailfin::classfile {

std::optional<ClassFile> ClassFile::Parse(std::string_view bytes) {
  ByteReader reader(bytes);
  if (reader.U4() != 0xcafebabe) return std::nullopt;
  ClassFile file;
  reader.U2();  // The minor version.
  file.major_version_ = reader.U2();
  file.head_ = reader.Since(bytes);
  file.pool_.Read(reader);
  file.after_pool_ = reader.rest();
  reader.U2();  // Modifiers.
  file.this_class_ = reader.U2();
  file.super_class_ = reader.U2();
  reader.Take(2 * reader.U2());  // Interfaces.
  for (int fields = reader.U2(); fields > 0 && reader.ok(); --fields) file.ReadMember(reader);
  for (int methods = reader.U2(); methods > 0 && reader.ok(); --methods) {
    file.methods_.push_back(file.ReadMember(reader));
  }
  if (!reader.ok() || file.name().empty()) return std::nullopt;
  file.ReadAttributes(reader);
  return file;
}

void ClassFile::ReadAttributes(ByteReader reader) {
  for (int attributes = reader.U2(); attributes > 0 && reader.ok(); --attributes) {
    const std::string_view name = pool_.Utf8(reader.U2());
    ByteReader body(reader.Take(reader.U4()));
    for (int left = name == "BootstrapMethods" ? body.U2() : 0; left > 0 && body.ok(); --left) {
      const std::string_view start = body.rest();
      body.U2();
      body.Take(2 * body.U2());
      if (body.ok()) bootstrap_methods_.push_back({body.Since(start)});
    }
  }
}

Method ClassFile::ReadMember(ByteReader& reader) const {
  Method member;
  member.modifiers = reader.U2();
  member.name = pool_.Utf8(reader.U2());
  member.descriptor = pool_.Utf8(reader.U2());
  for (int attributes = reader.U2(); attributes > 0 && reader.ok(); --attributes) {
    const std::string_view name = pool_.Utf8(reader.U2());
    const std::string_view body = reader.Take(reader.U4());
    if (name == "Code") member.code = body;
  }
  return member;
}

std::string ClassFile::Write() const {
  constexpr size_t kLengthSize = 4;
  std::string out(head_);
  pool_.Write(out);
  const char* copied = after_pool_.begin();
  for (const Method& method : methods_) {
    if (method.new_code.empty()) continue;
    out.append(copied, method.code.begin() - kLengthSize);
    PutU4(out, method.new_code.size());
    out += method.new_code;
    copied = method.code.end();
  }
  for (const BootstrapMethod& method : bootstrap_methods_) {
    if (method.new_handle == 0) continue;
    PutU2(out.append(copied, method.entry.begin()), method.new_handle);
    copied = method.entry.begin() + sizeof method.new_handle;
  }
  return out.append(copied, after_pool_.end());
}

}  // namespace tailfin::classfile
