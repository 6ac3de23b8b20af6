#include "agent/jvm/features/inspection/holder_tree.hpp"

#include <algorithm>
#include <functional>

namespace tailfin::jvm {

HolderTree::NodeId HolderTree::Add(const Node& node) {
  if (nodes_.size() == kMostNodes) return node.parent;
  nodes_.push_back(node);
  return nodes_.size() - 1;
}

HolderTree::NodeId HolderTree::AddRoot(uint32_t klass, Link link) {
  return Add({kTop, klass, link});
}

// A list or a tree would make a path of any length, so a class that recurs leads back up.
HolderTree::NodeId HolderTree::Follow(NodeId parent, uint32_t klass, Link link) {
  constexpr int kLongestPath = 32;
  const uint64_t key = uint64_t{parent} << 44 | uint64_t{klass} << 20 | (link.place & 0xfffff);
  if (const auto known = children_.find(key); known != children_.end()) return known->second;
  NodeId child = kTop;
  int length = 0;
  for (NodeId above = parent; above != kTop && child == kTop; above = nodes_[above].parent) {
    if (nodes_[above].klass == klass) child = above;
    if (++length == kLongestPath) child = parent;
  }
  if (child == kTop) child = Add({parent, klass, link});
  if (children_.size() < 2 * kMostNodes) children_.emplace(key, child);
  return child;
}

void HolderTree::Count(NodeId id, uint64_t bytes) {
  ++nodes_[id].objects;
  nodes_[id].bytes += bytes;
}

HolderTree::NodeId HolderTree::RootOf(NodeId id) const {
  while (nodes_[id].parent != kTop) id = nodes_[id].parent;
  return id;
}

void HolderTree::OfferParent(NodeId root, NodeId parent, Link link) {
  Node& node = nodes_[root];
  const bool is_static =
      link.kind == Link::kStaticField || nodes_[RootOf(parent)].link.kind == Link::kStaticField;
  if (root == kTop || node.parent != kTop || node.link.kind == Link::kStaticField || !is_static)
    return;
  node.parent = parent;
  node.link = link;
}

std::vector<HolderTree::NodeId> HolderTree::FindHolders() {
  constexpr uint64_t kManyObjects = 64;
  constexpr size_t kMostHolders = 32;
  std::vector<uint64_t> own_bytes;
  own_bytes.reserve(nodes_.size());
  for (const Node& node : nodes_) own_bytes.push_back(node.bytes);
  for (NodeId id = 1; id < nodes_.size(); ++id) {
    for (NodeId above = id; above != kTop;)
      nodes_[above = nodes_[above].parent].bytes += own_bytes[id];
  }
  const auto is_heavy = [&](NodeId id) {
    return id != kTop && nodes_[id].bytes >= nodes_[kTop].bytes / 100;
  };
  for (NodeId id = 1; id < nodes_.size(); ++id) {
    NodeId& heaviest = nodes_[nodes_[id].parent].heaviest;
    if (heaviest == kTop || nodes_[id].bytes > nodes_[heaviest].bytes) heaviest = id;
  }
  const auto ends_path = [&](NodeId id) {
    return nodes_[id].objects >= kManyObjects || !is_heavy(nodes_[id].heaviest) ||
           own_bytes[id] > nodes_[id].bytes / 2;
  };
  std::vector<NodeId> holders;
  for (NodeId id = 1; id < nodes_.size(); ++id) {
    if (!is_heavy(id) || !ends_path(id)) continue;
    NodeId above = nodes_[id].parent;
    while (above != kTop && !ends_path(above)) above = nodes_[above].parent;
    if (above == kTop) holders.push_back(id);
  }
  std::ranges::sort(holders, std::greater(), [&](NodeId id) { return nodes_[id].bytes; });
  holders.resize(std::min(holders.size(), kMostHolders));
  return holders;
}

}  // namespace tailfin::jvm
