// Stacks by method name, merged across chunks, processes and recordings.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/model/constants.hpp"

namespace tailfin::analysis {

using MethodId = uint32_t;
// A path from the root. A node's id is greater than its parent's.
using NodeId = uint32_t;
inline constexpr NodeId kRoot = 0;

// The values are the letters by which the report knows them. A script is Python or JavaScript. A
// marker is no code: "[truncated]".
enum class Code : char {
  kJava = 'j',
  kNative = 'n',
  kScript = 's',
  kVm = 'v',
  kKernel = 'k',
  kMarker = 'm'
};

struct Method {
  std::string name;
  Code code = Code::kMarker;
  std::string library = {};   // The file name of the first native module seen to hold it.
  bool is_installed = false;  // A script that is in the runtime's library or in a package.
};

// "[[I" is "int[][]". A hidden class loses its address, which differs from run to run.
std::string SourceName(std::string_view name);

// Without what differs from run to run: the number of a lambda and the address of a hidden class.
Method DescribeMethod(const model::Constants& constants, model::Id method,
                      model::FrameKind kind = model::FrameKind::kJava);

class CallTree {
 public:
  CallTree();
  ~CallTree();

  // Methods of one name are one method.
  MethodId AddMethod(Method method);
  NodeId AddChild(NodeId parent, MethodId method);

  const Method& method(MethodId id) const { return methods_[id]; }
  MethodId method_count() const { return static_cast<MethodId>(methods_.size()); }

  NodeId parent(NodeId node) const { return nodes_[node].parent; }
  MethodId method_of(NodeId node) const { return nodes_[node].method; }
  NodeId node_count() const { return static_cast<NodeId>(nodes_.size()); }

 private:
  struct Node {
    NodeId parent;
    MethodId method;
  };
  struct Index;

  std::vector<Method> methods_;
  std::vector<Node> nodes_;
  std::unique_ptr<Index> index_;
};

// Finds the nodes of one chunk's stacks.
class StackResolver {
 public:
  StackResolver(const model::Constants& constants, CallTree& tree);

  // `leaf` is a method of the chunk that belongs on top of the stack, if it is not there already.
  NodeId Resolve(model::Id stack, model::Id leaf = model::kNone);

 private:
  NodeId Walk(const model::Stack& stack);
  MethodId ResolveMethod(model::Id method, model::FrameKind kind);

  const model::Constants& constants_;
  CallTree& tree_;
  // By the chunk's ids; 0 before the first use.
  std::vector<MethodId> methods_;
  std::vector<NodeId> stacks_;
};

}  // namespace tailfin::analysis
