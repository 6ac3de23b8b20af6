#include "format/model/constant_copier.hpp"

namespace tailfin::model {
namespace {

constexpr auto kNoDependencies = [](auto& /*constant*/) {};

}  // namespace

template <class T, class CopyDependencies>
Id ConstantCopier::Copy(Table<T> Constants::*table, std::vector<Id>& copies, Id id,
                        CopyDependencies copy) {
  if (id == kNone) return kNone;
  if (id >= copies.size()) copies.resize((source_.*table).count() + 1);
  if (copies[id] == kNone) {
    T constant = (source_.*table)[id];
    copy(constant);
    copies[id] = (target_.*table).Add(std::move(constant));
  }
  return copies[id];
}

void ConstantCopier::Translate(Batch& batch) {
  for (EventTable& table : batch.tables) {
    const EventType& type = source_.types[table.type];
    table.type = CopyType(table.type);
    for (size_t column = 0; column < table.columns.size(); ++column) {
      const FieldKind kind = KindOfColumn(type, column);
      if (!source_.CountOf(kind)) continue;
      for (uint64_t& cell : table.columns[column]) {
        if (cell != kNone) cell = CopyField(kind, static_cast<Id>(cell));
      }
    }
  }
  FinishCopies();
}

void ConstantCopier::CopySymbols() {
  if (frames_.empty()) return;
  for (Id id = 1; id <= source_.symbols.count(); ++id) {
    Symbol symbol = source_.symbols[id];
    if (frames_[symbol.frame] == kNone) continue;
    symbol.frame = frames_[symbol.frame];
    for (Id& frame : symbol.frames) frame = CopyFrame(frame);
    target_.symbols.Add(std::move(symbol));
  }
  FinishCopies();
}

void ConstantCopier::FinishCopies() {
  const auto take = [](std::vector<Id>& ids) {
    const Id id = ids.back();
    ids.pop_back();
    return id;
  };
  while (!unfinished_loaders_.empty() || !unfinished_values_.empty()) {
    if (!unfinished_loaders_.empty()) {
      const Id id = take(unfinished_loaders_);
      const Id type = CopyClass(source_.class_loaders[id].type);
      target_.class_loaders[class_loaders_[id]].type = type;
      continue;
    }
    const Id id = take(unfinished_values_);
    const Value& value = source_.values[id];
    const Declaration& declaration = source_.declarations[value.declaration];
    for (size_t index = 0; index < value.cells.size(); ++index) {
      const FieldKind kind = declaration.FieldOf(index).kind;
      if (!source_.CountOf(kind)) continue;
      const Id copy = CopyField(kind, static_cast<Id>(value.cells[index]));
      target_.values[values_[id]].cells[index] = copy;
    }
  }
  while (!unfinished_declarations_.empty()) {
    const Declaration& declaration = source_.declarations[take(unfinished_declarations_)];
    CopyDeclarationsOf(declaration.fields);
    CopyDeclarationsOf(declaration.annotations);
  }
}

Id ConstantCopier::CopyField(FieldKind kind, Id id) {
  switch (kind) {
    case FieldKind::kThread:
      return CopyThread(id);
    case FieldKind::kStack:
      return CopyStack(id);
    case FieldKind::kClass:
      return CopyClass(id);
    case FieldKind::kMethod:
      return CopyMethod(id);
    case FieldKind::kClassLoader:
      return CopyClassLoader(id);
    case FieldKind::kModule:
      return CopyModule(id);
    case FieldKind::kPackage:
      return CopyPackage(id);
    case FieldKind::kValue:
      return CopyValue(id);
    default:
      return id;
  }
}

Id ConstantCopier::CopyType(Id id) {
  return Copy(&Constants::types, types_, id, [&](const EventType& type) {
    CopyDeclarationsOf(type.standard_fields);
    CopyDeclarationsOf(type.fields);
    CopyDeclarationsOf(type.annotations);
    for (const Setting& setting : type.settings) {
      CopyDeclarationNamed(setting.type_name);
      CopyDeclarationsOf(setting.annotations);
    }
  });
}

Id ConstantCopier::CopyThread(Id id) {
  return Copy(&Constants::threads, threads_, id,
              [&](Thread& thread) { thread.group = CopyValue(thread.group); });
}

Id ConstantCopier::CopyClassLoader(Id id) {
  return Copy(&Constants::class_loaders, class_loaders_, id,
              [&](const ClassLoader& /*loader*/) { unfinished_loaders_.push_back(id); });
}

Id ConstantCopier::CopyModule(Id id) {
  return Copy(&Constants::modules, modules_, id,
              [&](Module& module) { module.class_loader = CopyClassLoader(module.class_loader); });
}

Id ConstantCopier::CopyPackage(Id id) {
  return Copy(&Constants::packages, packages_, id,
              [&](Package& package) { package.module = CopyModule(package.module); });
}

Id ConstantCopier::CopyClass(Id id) {
  return Copy(&Constants::classes, classes_, id, [&](Class& type) {
    type.class_loader = CopyClassLoader(type.class_loader);
    type.package = CopyPackage(type.package);
  });
}

Id ConstantCopier::CopyNativeModule(Id id) {
  return Copy(&Constants::native_modules, native_modules_, id, kNoDependencies);
}

Id ConstantCopier::CopyMethod(Id id) {
  return Copy(&Constants::methods, methods_, id, [&](Method& method) {
    method.holder = CopyClass(method.holder);
    method.native_module = CopyNativeModule(method.native_module);
  });
}

Id ConstantCopier::CopyFrame(Id id) {
  return Copy(&Constants::frames, frames_, id, [&](Frame& frame) {
    frame.method = CopyMethod(frame.method);
    frame.native_module = CopyNativeModule(frame.native_module);
    frame.foreign_kind = CopyValue(frame.foreign_kind);
  });
}

Id ConstantCopier::CopyStack(Id id) {
  return Copy(&Constants::stacks, stacks_, id, [&](Stack& stack) {
    for (Id& frame : stack.frames) frame = CopyFrame(frame);
  });
}

Id ConstantCopier::CopyValue(Id id) {
  return Copy(&Constants::values, values_, id, [&](Value& value) {
    value.declaration = CopyDeclaration(value.declaration);
    unfinished_values_.push_back(id);
  });
}

Id ConstantCopier::CopyDeclaration(Id id) {
  return Copy(&Constants::declarations, declarations_, id,
              [&](const Declaration& /*declaration*/) { unfinished_declarations_.push_back(id); });
}

void ConstantCopier::CopyDeclarationNamed(std::string_view name) {
  if (name.empty()) return;
  if (declaration_by_name_.empty()) {
    for (Id id = 1; id <= source_.declarations.count(); ++id) {
      declaration_by_name_.emplace(source_.declarations[id].name, id);
    }
  }
  const auto found = declaration_by_name_.find(name);
  if (found != declaration_by_name_.end()) CopyDeclaration(found->second);
}

void ConstantCopier::CopyDeclarationsOf(const std::vector<Annotation>& annotations) {
  for (const Annotation& annotation : annotations) CopyDeclarationNamed(annotation.type_name);
}

void ConstantCopier::CopyDeclarationsOf(const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    CopyDeclarationNamed(field.type_name);
    CopyDeclarationsOf(field.annotations);
  }
}

}  // namespace tailfin::model
