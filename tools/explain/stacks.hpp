// What the rules ask of a stack: whose code it is, and whether it has a request in hand.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/analysis/call_tree.hpp"

namespace tailfin::explain {

using analysis::MethodId;
using analysis::NodeId;
using StackWeights = std::vector<std::pair<NodeId, double>>;  // A stack may come more than once.

class Stacks {
 public:
  explicit Stacks(const analysis::CallTree& tree);

  const analysis::CallTree& tree() const { return tree_; }
  const std::string& NameOf(MethodId method) const { return tree_.method(method).name; }

  // It lies below a server's handler of requests, or below a pool's task, which may be one.
  bool IsInHandler(NodeId stack) const { return (nodes_[stack].marks & kHandler) != 0; }
  bool IsInTask(NodeId stack) const { return (nodes_[stack].marks & (kTask | kTimer)) == kTask; }
  bool IsInRequest(NodeId stack) const { return IsInHandler(stack) || IsInTask(stack); }
  bool IsOfJava(NodeId stack) const { return (nodes_[stack].marks & kJava) != 0; }
  bool MakesException(NodeId stack) const { return (nodes_[stack].marks & kThrowable) != 0; }
  bool AsksForCollection(NodeId stack) const { return (nodes_[stack].marks & kExplicitGc) != 0; }
  // It is of one of the JVM's own threads, or has no code.
  bool IsOfRuntime(NodeId stack) const;

  // The innermost method that is not the language's own library; the leaf if there is none.
  MethodId SiteOf(NodeId stack) const;
  // The innermost that is of no well-known library or framework either; else the site.
  MethodId OwnMethodOf(NodeId stack) const;
  // The own method first, then what it has called down to the site, then its nearest own callers.
  std::vector<std::string> ListMethods(NodeId stack) const;
  // "Shop.pay, in HikariPool.getConnection", for a sentence.
  std::string Describe(NodeId stack) const;
  bool Holds(NodeId stack, MethodId method) const;

  // The heaviest stack of the own method that weighs most, and the weight of that method.
  std::pair<NodeId, double> Heaviest(const StackWeights& weights) const;
  // By method: the weight of the stacks that hold it.
  std::map<MethodId, double> Totals(const StackWeights& weights) const;
  bool IsOwn(MethodId method) const { return (marks_[method] & kOwn) != 0; }

 private:
  enum Mark : uint16_t {
    kOwn = 1,
    kSite = 2,
    kHandler = 4,
    kThrowable = 8,
    kExplicitGc = 16,
    kJava = 32,
    kVm = 64,
    kTimer = 128,
    kTask = 256,
    kNative = 512,
  };
  struct Node {
    NodeId site = analysis::kRoot, own = analysis::kRoot;  // Itself or a caller.
    uint16_t marks = 0;                                    // Of all its frames.
  };

  static uint16_t MarksOf(const analysis::Method& method);

  const analysis::CallTree& tree_;
  std::vector<uint16_t> marks_;  // By method.
  std::vector<Node> nodes_;
};

}  // namespace tailfin::explain
