// Sums a heap's objects by the path on which a walk first comes to them. A path is a root and the
// classes and fields that follow, so a million entries of one map share one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace tailfin::jvm {

class HolderTree {
 public:
  using NodeId = uint32_t;
  static constexpr NodeId kTop = 0;  // Above the roots.
  static constexpr size_t kMostNodes = 1 << 19;

  // How an object is reached from the one before.
  struct Link {
    enum Kind : uint8_t { kField, kElement, kStaticField, kClass, kLocal, kThread, kNative };
    Kind kind = kField;
    uint32_t holder = 0;  // The class that has the field.
    uint64_t place = 0;   // The field's index, or the method of a local variable.
  };
  struct Node {
    NodeId parent;
    uint32_t klass;
    Link link;
    uint64_t objects = 0;
    uint64_t bytes = 0;  // With all below it, once FindHolders has run.
    NodeId heaviest = kTop;
  };

  HolderTree() : nodes_{{kTop, 0, {}}} {}

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId AddRoot(uint32_t klass, Link link);
  NodeId Follow(NodeId parent, uint32_t klass, Link link);
  void Count(NodeId id, uint64_t bytes);
  // A local variable says little about who keeps an object. So such a root moves below a static
  // field, if one leads to its object too.
  void OfferParent(NodeId root, NodeId parent, Link link);

  // Call it once, after the walk. It gives the heaviest places at which a path spreads out to many
  // objects, or ends. Each holds at least a hundredth of the heap.
  std::vector<NodeId> FindHolders();

 private:
  NodeId Add(const Node& node);
  NodeId RootOf(NodeId id) const;

  std::vector<Node> nodes_;
  std::unordered_map<uint64_t, NodeId> children_;
};

}  // namespace tailfin::jvm
