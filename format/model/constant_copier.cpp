#include "format/model/constant_copier.hpp"

namespace tailfin::model {
namespace {

constexpr auto kNoDependencies = [](auto& /*constant*/) {};

}  // namespace

template <class T, class CopyDependencies>
Id ConstantCopier::Copy(Table<T> Constants::*table, std::vector<Id>& copies, Id id,
                        CopyDependencies copy) {
  if (id == kNone) return kNone;
  if (copies.empty()) copies.resize((source_.*table).count() + 1);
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
    table.type = Copy(&Constants::types, types_, table.type, kNoDependencies);
    for (size_t column = 0; column < table.columns.size(); ++column) {
      const FieldKind kind = KindOfColumn(type, column);
      if (!source_.CountOf(kind)) continue;
      for (uint64_t& cell : table.columns[column]) {
        if (cell != kNone) cell = CopyField(kind, static_cast<Id>(cell));
      }
    }
  }
}

Id ConstantCopier::CopyField(FieldKind kind, Id id) {
  switch (kind) {
    case FieldKind::kThread:
      return Copy(&Constants::threads, threads_, id, kNoDependencies);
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
    default:
      return id;
  }
}

Id ConstantCopier::CopyClassLoader(Id id) {
  return Copy(&Constants::class_loaders, class_loaders_, id, kNoDependencies);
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
  });
}

Id ConstantCopier::CopyStack(Id id) {
  return Copy(&Constants::stacks, stacks_, id, [&](Stack& stack) {
    for (Id& frame : stack.frames) frame = CopyFrame(frame);
  });
}

}  // namespace tailfin::model
