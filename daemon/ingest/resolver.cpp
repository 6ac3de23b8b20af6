#include "daemon/ingest/resolver.hpp"

#include <algorithm>

namespace tailfin::daemon {
namespace {

using wire::Artifact;

// The JVM writes NUL as two bytes, and a character beyond 16 bits as two surrogates of three each.
std::string FromModifiedUtf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = [&](size_t at) -> uint32_t { return static_cast<uint8_t>(text[at]); };
    if (text.starts_with("\xC0\x80")) {
      result += '\0';
      text.remove_prefix(2);
    } else if (text.size() >= 6 && byte(0) == 0xED && byte(1) >> 4 == 0xA && byte(3) == 0xED &&
               byte(4) >> 4 == 0xB) {
      const uint32_t code = 0x10000 + ((byte(1) & 0xF) << 16 | (byte(2) & 0x3F) << 10 |
                                       (byte(4) & 0xF) << 6 | (byte(5) & 0x3F));
      result += static_cast<char>(0xF0 | code >> 18);
      for (const int shift : {12, 6, 0}) result += static_cast<char>(0x80 | (code >> shift & 0x3F));
      text.remove_prefix(6);
    } else {
      result += text[0];
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string JavaName(std::string_view internal) {
  std::string name = FromModifiedUtf8(internal);
  std::ranges::replace(name, '/', '.');
  return name;
}

// Class.getName puts a slash before a hidden class's suffix, where the JVM has a plus or a dot.
std::string ClassName(std::string_view internal, bool hidden) {
  std::string name = JavaName(internal);
  const size_t suffix = name.find_last_of("+.");
  if (hidden && suffix != std::string::npos &&
      isdigit(static_cast<uint8_t>(name[suffix + 1])) != 0) {
    name[suffix] = '/';
  }
  return name;
}

}  // namespace

model::Id Resolver::Resolve(Artifact kind, wire::TraceId id) {
  if (id == 0) return model::kNone;
  if (const auto known = ids_.find({kind, id}); known != ids_.end()) return known->second;
  const std::optional<Definition> definition = definitions_.Find(kind, id);
  if (!definition) ++missing_;
  const model::Id added = Add(kind, id, definition ? *definition : Definition{{}, {"[unknown]"}});
  return ids_[{kind, id}] = added;
}

std::string Resolver::ResolveString(wire::TraceId id) {
  const std::optional<Definition> definition = definitions_.Find(Artifact::kString, id);
  if (!definition) ++missing_;
  return definition ? definition->text(0).substr(0, wire::kMaxStringSize) : "[unknown]";
}

// Each kind refers only to kinds before it, so the recursion ends.
model::Id Resolver::Add(Artifact kind, wire::TraceId id, const Definition& definition) {
  model::Constants& constants = chunk_.constants();
  const auto text = [&](size_t index) {
    return definition.text(index).substr(0, wire::kMaxStringSize);
  };
  const auto reference = [&](Artifact to, size_t index) {
    return Resolve(to, definition.number(index));
  };
  const auto number = [&](size_t index) { return static_cast<uint32_t>(definition.number(index)); };
  switch (kind) {
    case Artifact::kThread:
      return chunk_.AddThread({id, definition.number(0), text(0), definition.number(1),
                               FromModifiedUtf8(text(1)), number(2) != 0});
    case Artifact::kClassLoader:
      return constants.class_loaders.Add({id, FromModifiedUtf8(text(0)), JavaName(text(1))});
    case Artifact::kModule:
      return constants.modules.Add(
          {id, FromModifiedUtf8(text(0)), reference(Artifact::kClassLoader, 0)});
    case Artifact::kPackage:
      return constants.packages.Add({id, JavaName(text(0)), reference(Artifact::kModule, 0)});
    case Artifact::kClass:
      return constants.classes.Add({id, ClassName(text(0), number(3) != 0),
                                    reference(Artifact::kClassLoader, 0),
                                    reference(Artifact::kPackage, 1), number(2), number(3) != 0});
    case Artifact::kMethod:
      return constants.methods.Add({id, FromModifiedUtf8(text(0)), reference(Artifact::kClass, 0),
                                    FromModifiedUtf8(text(1)), number(1), number(2) != 0});
    case Artifact::kNativeModule:
      return chunk_.AddNativeModule({id, text(0), text(1)});
    case Artifact::kStack:
      return AddStack(definition);
    default:
      return model::kNone;
  }
}

model::Id Resolver::AddStack(const Definition& definition) {
  static_assert(static_cast<int>(wire::FrameKind::kVm) == static_cast<int>(model::FrameKind::kVm));
  const std::string bytes = definition.text(0);
  model::Stack stack{{}, definition.number(0) != 0};
  for (size_t index = 0; index < std::min(bytes.size() / sizeof(wire::Frame), wire::kMaxFrames);
       ++index) {
    wire::Frame source;
    memcpy(&source, &bytes[index * sizeof source], sizeof source);
    const wire::FrameKind kind = source.kind;
    model::Frame frame{.kind = static_cast<model::FrameKind>(std::min(kind, wire::FrameKind::kVm))};
    if (source.has_address) {
      frame.native_module = Resolve(Artifact::kNativeModule, source.line_or_module);
      frame.address = source.method_or_address;
    } else {
      frame.method = Resolve(Artifact::kMethod, source.method_or_address);
      frame.line = static_cast<int32_t>(source.line_or_module);
      frame.bci = source.bci;
    }
    stack.frames.push_back(chunk_.AddFrame(frame));
  }
  return chunk_.AddStack(std::move(stack));
}

}  // namespace tailfin::daemon
