#include "tools/analysis/call_tree.hpp"

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>

#include "format/export/cells.hpp"

namespace tailfin::analysis {
namespace {

// The JVM joins the address on with '/', '+' or '.', by its version and by who asks.
std::string_view StableClassName(std::string_view name) {
  constexpr std::string_view kLambda = "$$Lambda";
  if (const size_t at = name.find(kLambda); at != std::string_view::npos) {
    return name.substr(0, at + kLambda.size());
  }
  for (const std::string_view joint : {"/0x", "+0x", ".0x"})
    name = name.substr(0, name.find(joint));
  return name;
}

bool IsInstalledScript(std::string_view path) {
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  return has("/python3.") || has("-packages/") || has("/node_modules/") ||
         path.starts_with("<frozen ") || path.starts_with("node:");
}

}  // namespace

std::string SourceName(std::string_view name) {
  static const std::map<std::string_view, std::string_view> kPrimitives{
      {"B", "byte"}, {"C", "char"}, {"D", "double"}, {"F", "float"},
      {"I", "int"},  {"J", "long"}, {"S", "short"},  {"Z", "boolean"}};
  const size_t dimensions = std::min(name.find_first_not_of('['), name.size());
  name.remove_prefix(dimensions);
  if (dimensions != 0 && name.starts_with('L') && name.ends_with(';')) {
    name = name.substr(1, name.size() - 2);
  } else if (dimensions != 0 && kPrimitives.contains(name)) {
    name = kPrimitives.at(name);
  }
  std::string text(name.empty() ? "[unknown]" : name.substr(0, name.find("/0x")));
  for (size_t count = 0; count < dimensions; ++count) text += "[]";
  return text;
}

Method DescribeMethod(const model::Constants& constants, model::Id method, model::FrameKind kind) {
  const model::Method& entry = constants.methods[method];
  const std::string_view holder = StableClassName(constants.classes[entry.holder].name);
  if (!holder.empty()) return {std::string(holder) + '.' + entry.name, Code::kJava};
  if (kind == model::FrameKind::kPython || kind == model::FrameKind::kJavaScript) {
    // A package's command, such as gunicorn, begins in a few lines in a folder of programs.
    const bool is_launcher =
        entry.name.ends_with(".<module>") && entry.source_file.find("/bin/") != std::string::npos;
    return {entry.name, Code::kScript, "", is_launcher || IsInstalledScript(entry.source_file)};
  }
  const std::string& path = constants.native_modules[entry.native_module].path;
  const std::string library = path.substr(path.rfind('/') + 1);
  const bool in_vm = kind == model::FrameKind::kVm || library == "libjvm.so";
  const Code code = in_vm ? Code::kVm : Code::kNative;
  return {entry.name, kind == model::FrameKind::kKernel ? Code::kKernel : code, library};
}

struct CallTree::Index {
  boost::unordered_flat_map<std::string, MethodId> methods;
  boost::unordered_flat_map<uint64_t, NodeId> children;
};

CallTree::CallTree() : methods_{{"all"}}, nodes_{{kRoot, 0}}, index_(std::make_unique<Index>()) {}
CallTree::~CallTree() = default;

MethodId CallTree::AddMethod(Method method) {
  const auto [entry, is_new] = index_->methods.try_emplace(method.name, method_count());
  if (is_new) methods_.push_back(std::move(method));
  return entry->second;
}

// Most nodes lie right behind their parents. Those need no entry in the index, which stays small.
NodeId CallTree::AddChild(NodeId parent, MethodId method) {
  const NodeId next = parent + 1;
  if (next == node_count()) nodes_.push_back({parent, method});
  if (nodes_[next].parent == parent && nodes_[next].method == method) return next;
  const auto [entry, is_new] =
      index_->children.try_emplace(uint64_t{parent} << 32 | method, node_count());
  if (is_new) nodes_.push_back({parent, method});
  return entry->second;
}

StackResolver::StackResolver(const model::Constants& constants, CallTree& tree)
    : constants_(constants),
      tree_(tree),
      methods_(constants.methods.count() + 1),
      stacks_(constants.stacks.count() + 1) {}

NodeId StackResolver::Resolve(model::Id stack, model::Id leaf) {
  const model::Stack& entry = constants_.stacks[stack];
  if (stacks_[stack] == kRoot) stacks_[stack] = Walk(entry);
  if (leaf == model::kNone) return stacks_[stack];
  const NodeId callers = entry.frames.empty() ? kRoot : stacks_[stack];
  const MethodId method = ResolveMethod(leaf, model::FrameKind::kJava);
  return tree_.method_of(callers) == method ? callers : tree_.AddChild(callers, method);
}

NodeId StackResolver::Walk(const model::Stack& stack) {
  NodeId node = kRoot;
  if (stack.truncated || stack.frames.empty()) {
    const auto marker = stack.truncated ? exports::kTruncatedFrame : exports::kNoStackFrame;
    node = tree_.AddChild(kRoot, tree_.AddMethod({std::string(marker)}));
  }
  for (auto id = stack.frames.rbegin(); id != stack.frames.rend(); ++id) {
    const model::Frame& frame = constants_.frames[*id];
    node = tree_.AddChild(node, ResolveMethod(frame.method, frame.kind));
  }
  return node;
}

MethodId StackResolver::ResolveMethod(model::Id method, model::FrameKind kind) {
  if (methods_[method] == 0) {
    methods_[method] = tree_.AddMethod(DescribeMethod(constants_, method, kind));
  }
  return methods_[method];
}

}  // namespace tailfin::analysis
