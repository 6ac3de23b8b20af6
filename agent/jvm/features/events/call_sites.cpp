#include "agent/jvm/features/events/call_sites.hpp"

#include <algorithm>

#include "agent/jvm/instrument/classfile/code_editor.hpp"

namespace tailfin::jvm {
namespace {

using classfile::MemberReference;
using classfile::MethodHandle;

constexpr std::string_view kMetafactoryDescriptor =
    "(Ljava/lang/invoke/MethodHandles$Lookup;Ljava/lang/String;Ljava/lang/invoke/MethodType;"
    "Ljava/lang/invoke/MethodType;Ljava/lang/invoke/MethodHandle;Ljava/lang/invoke/MethodType;)"
    "Ljava/lang/invoke/CallSite;";

bool IsEventMethod(std::string_view name, std::string_view descriptor) {
  if (descriptor == "()V") return name == "commit" || name == "begin" || name == "end";
  return descriptor == "()Z" && (name == "isEnabled" || name == "shouldCommit");
}

bool MayReachEvent(const MemberReference& method) {
  return IsEventMethod(method.name, method.descriptor) &&
         (method.owner == kEventBaseClass || method.owner == kEventTypeClass ||
          !IsClassOfJdk(method.owner));
}

void AddHook(classfile::CodeEditor& editor, uint32_t index, const MemberReference& method) {
  using classfile::kDup;
  using classfile::kSwap;
  constexpr std::string_view kHandlerClass = "java/lang/TailfinEventHandler";
  constexpr MemberReference kHandlerOf{kEventHookClass, "handlerOf",
                                       "(Ljava/lang/Object;)Ljava/lang/TailfinEventHandler;"};
  constexpr std::string_view kQuestion = "(Ljava/lang/Object;Z)Z";
  classfile::Snippet& before = editor.Before(index).Add(kDup);
  if (method.descriptor == "()V") {
    before.Add(kDup).CallStatic(kHandlerOf).Add(kSwap);
    before.CallVirtual({kHandlerClass, method.name, "(Ljava/lang/Object;)V"});
  } else if (method.name == "shouldCommit") {
    before.CallStatic(kHandlerOf).Add(kSwap).Add(kDup);
    editor.After(index).CallVirtual({kHandlerClass, method.name, kQuestion});
  } else {
    const std::string_view name = method.owner == kEventTypeClass ? "isTypeEnabled" : method.name;
    editor.After(index).CallStatic({kEventHookClass, name, kQuestion});
  }
}

// Decoding is the costly part, and most methods do not have the bytes of such a call.
bool MayHaveCall(std::string_view code, const std::vector<bool>& is_wanted) {
  for (size_t at = 0; at + 2 < code.size(); ++at) {
    const auto opcode = static_cast<uint8_t>(code[at]);
    if (opcode != classfile::kInvokeVirtual && opcode != classfile::kInvokeInterface) continue;
    const uint16_t constant = classfile::ByteReader(code.substr(at + 1)).U2();
    if (constant < is_wanted.size() && is_wanted[constant]) return true;
  }
  return false;
}

bool HookCalls(classfile::ClassFile& file, classfile::Method& method,
               const std::vector<bool>& is_wanted) {
  // JFR's own commit() must get JFR's own answers.
  const bool is_jfrs =
      method.Has(classfile::Method::kSynthetic) && IsEventMethod(method.name, method.descriptor);
  if (is_jfrs || !MayHaveCall(method.code, is_wanted)) return false;
  classfile::CodeEditor editor(file, method);
  if (!editor.problem().empty()) return false;
  bool has_hooks = false;
  for (uint32_t index = 0; index < editor.code().instructions.size(); ++index) {
    const classfile::Instruction& call = editor.code().instructions[index];
    if (call.opcode != classfile::kInvokeVirtual && call.opcode != classfile::kInvokeInterface) {
      continue;
    }
    if (call.constant() >= is_wanted.size() || !is_wanted[call.constant()]) continue;
    AddHook(editor, index, file.pool().Member(call.constant()));
    has_hooks = true;
  }
  return has_hooks && editor.Commit().empty();
}

// Serializable references have another factory, and stay: their class checks what they refer to.
bool HookReference(classfile::ConstantPool& pool, classfile::BootstrapMethod& bootstrap) {
  const MemberReference factory = pool.Handle(bootstrap.handle()).member;
  const MethodHandle target = pool.Handle(bootstrap.argument(1));
  if (factory.owner != "java/lang/invoke/LambdaMetafactory" || factory.name != "metafactory" ||
      target.kind != MethodHandle::kVirtual || !MayReachEvent(target.member)) {
    return false;
  }
  bootstrap.new_handle = pool.AddHandle(
      {MethodHandle::kStatic, {kEventHookClass, "metafactory", kMetafactoryDescriptor}});
  return bootstrap.new_handle != 0;
}

}  // namespace

bool IsClassOfJdk(std::string_view name) {
  const std::string_view first = name.substr(0, name.find_first_of("/."));
  return first != name && (first == "java" || first == "javax" || first == "jdk" || first == "sun");
}

std::vector<std::string_view> PossibleEventClasses(const classfile::ConstantPool& pool) {
  std::vector<std::string_view> owners;
  for (size_t index = 1; index < pool.entries_read(); ++index) {
    if (!pool.IsMethod(index)) continue;
    const MemberReference method = pool.Member(index);
    if (method.owner == kEventHookClass) return {};
    if (MayReachEvent(method) && std::ranges::count(owners, method.owner) == 0) {
      owners.push_back(method.owner);
    }
  }
  return owners;
}

std::string AddEventHooks(std::string_view bytes) {
  std::optional<classfile::ClassFile> file = classfile::ClassFile::Parse(bytes);
  if (!file || IsClassOfJdk(file->name()) || PossibleEventClasses(file->pool()).empty()) return "";
  classfile::ConstantPool& pool = file->pool();
  std::vector<bool> is_wanted(pool.entries_read());
  for (size_t index = 1; index < is_wanted.size(); ++index) {
    is_wanted[index] = pool.IsMethod(index) && MayReachEvent(pool.Member(index));
  }
  bool has_changed = false;
  for (classfile::Method& method : file->methods()) {
    has_changed |= HookCalls(*file, method, is_wanted);
  }
  for (classfile::BootstrapMethod& bootstrap : file->bootstrap_methods()) {
    has_changed |= HookReference(pool, bootstrap);
  }
  return has_changed ? file->Write() : "";
}

}  // namespace tailfin::jvm
