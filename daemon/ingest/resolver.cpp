#include "daemon/ingest/resolver.hpp"

#include <algorithm>

#include "common/base/java_names.hpp"

namespace tailfin::daemon {
using wire::Artifact;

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
      // What the agent's own threads write is about the whole process.
      if (wire::IsNameOfAgentThread(text(0)) && chunk_.process().name != text(0))
        return model::kNone;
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
    case Artifact::kNativeModule: {
      const model::Id module = chunk_.AddNativeModule({id, text(0), text(1)});
      chunk_.module_times().try_emplace(module, static_cast<model::Nanos>(definition.number(0)));
      return module;
    }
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
