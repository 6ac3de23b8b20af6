#include "tools/explain/stacks.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "tools/analysis/go_betweens.hpp"
#include "tools/analysis/waits.hpp"
#include "tools/explain/finding.hpp"

namespace tailfin::explain {
namespace {

using analysis::Code;
using analysis::kRoot;

// A user looks for the place where their code calls one of these.
constexpr auto kLibraries = std::to_array<std::string_view>(
    {"org.apache.", "org.eclipse.", "org.springframework.", "org.hibernate.", "org.h2.",
     "org.postgresql.", "org.mariadb.", "org.slf4j.", "org.jboss.", "com.zaxxer.", "com.mysql.",
     "com.google.", "com.fasterxml.", "com.mongodb.", "ch.qos.", "io.netty.", "io.grpc.",
     "io.undertow.", "io.vertx.", "jakarta.", "kotlin.", "kotlinx.", "scala.", "clojure.",
     "okhttp3.", "okio.", "reactor.", "redis.clients.",
     // PostgreSQL's locks.
     "ProcSleep", "LockAcquire", "LWLockAcquire", "WaitOnLock"});

// Parts of the names of the methods through which servers do what a client has asked for.
constexpr auto kHandlers = std::to_array<std::string_view>(
    {"HttpServlet.service", "Filter$Chain.doFilter", "FilterChain.doFilter", ".fireChannelRead",
     "processCommand", "process_command", "dispatch_command", "exec_simple_query", "PortalRun",
     "ngx_http_process_request", "ap_process_request"});

constexpr auto kTasks = std::to_array<std::string_view>(
    {"FutureTask.run", "ForkJoinTask.doExec", "Continuation.enter"});

}  // namespace

uint16_t Stacks::MarksOf(const analysis::Method& method) {
  const std::string& name = method.name;
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  const auto begins = [&](std::string_view part) { return name.starts_with(part); };
  const bool is_site = !analysis::IsGoBetween(method) && !begins("[") && !has("+0x") &&
                       !has("$$Lambda") && !name.ends_with("Exception.<init>") &&
                       !name.ends_with("Error.<init>");
  // The JDK's tools are in its own packages.
  const bool is_tool = begins("com.sun.tools.");
  const bool is_own = is_tool || (is_site && std::ranges::none_of(kLibraries, begins));
  return (is_own ? kOwn : 0) | (is_site || is_tool ? kSite : 0) |
         (std::ranges::any_of(kHandlers, has) ? kHandler : 0) |
         (std::ranges::any_of(kTasks, has) ? kTask : 0) |
         (method.code == Code::kNative || method.code == Code::kScript ? kNative : 0) |
         (begins("java.lang.Throwable.") || name == "__cxa_throw" ? kThrowable : 0) |
         (name == "java.lang.Runtime.gc" ? kExplicitGc : 0) |
         (method.code == Code::kJava ? kJava : 0) | (method.code == Code::kVm ? kVm : 0) |
         (has("ScheduledFutureTask.run") ? kTimer : 0);
}

Stacks::Stacks(const analysis::CallTree& tree) : tree_(tree), nodes_(tree.node_count()) {
  for (MethodId method = 0; method < tree.method_count(); ++method)
    marks_.push_back(MarksOf(tree.method(method)));
  for (NodeId id = 1; id < tree.node_count(); ++id) {
    const uint16_t marks = marks_[tree.method_of(id)];
    Node& node = nodes_[id] = nodes_[tree.parent(id)];
    // What starts a JVM is not the user's, and neither is a native library that Java code calls.
    if ((marks & kJava) != 0 && (node.marks & kJava) == 0) node.site = node.own = kRoot;
    const bool is_below_java = (node.marks & kJava) != 0 && (marks & kJava) == 0;
    node.marks |= marks;
    if (is_below_java) continue;
    if ((marks & kSite) != 0) node.site = id;
    if ((marks & kOwn) != 0) node.own = id;
  }
}

bool Stacks::IsOfRuntime(NodeId stack) const {
  const Node& node = nodes_[stack];
  return (node.marks & kJava) == 0 && ((node.marks & kVm) != 0 || (node.marks & kNative) == 0);
}

MethodId Stacks::SiteOf(NodeId stack) const {
  const NodeId site = nodes_[stack].site;
  return site != kRoot ? tree_.method_of(site) : analysis::SiteOfWait(tree_, stack);
}

MethodId Stacks::OwnMethodOf(NodeId stack) const {
  return nodes_[stack].own != kRoot ? tree_.method_of(nodes_[stack].own) : SiteOf(stack);
}

std::vector<std::string> Stacks::ListMethods(NodeId stack) const {
  constexpr size_t kMostMethods = 8;
  std::vector<std::string> names;
  const auto add = [&](MethodId method) {
    if (method != 0 && std::ranges::count(names, NameOf(method)) == 0)
      names.push_back(NameOf(method));
  };
  const NodeId own = nodes_[stack].own;
  add(OwnMethodOf(stack));
  if (own != kRoot && nodes_[stack].site != own) {
    NodeId called = stack;
    while (tree_.parent(called) != own) called = tree_.parent(called);
    add(tree_.method_of(called));
    add(SiteOf(stack));
  }
  for (NodeId node = own; node != kRoot && names.size() < kMostMethods;
       node = nodes_[tree_.parent(node)].own) {
    add(tree_.method_of(node));
  }
  return names;
}

std::string Stacks::Describe(NodeId stack) const {
  const std::vector<std::string> names = ListMethods(stack);
  if (names.empty()) return "code without a stack";
  if (names.size() == 1) return Name(names[0]);
  return nodes_[stack].site != nodes_[stack].own
             ? Name(names[0]) + " (which calls " + Name(names[1]) + ')'
             : Name(names[0]) + " (called by " + Name(names[1]) + ')';
}

bool Stacks::Holds(NodeId stack, MethodId method) const {
  for (; stack != kRoot; stack = tree_.parent(stack)) {
    if (tree_.method_of(stack) == method) return true;
  }
  return false;
}

std::pair<NodeId, double> Stacks::Heaviest(const StackWeights& weights) const {
  struct Sum {
    double total = 0, most = 0;
    NodeId stack = kRoot;
  };
  std::unordered_map<MethodId, Sum> sums;
  Sum best;
  for (const auto& [stack, weight] : weights) {
    Sum& sum = sums[OwnMethodOf(stack)];
    sum.total += weight;
    if (weight > sum.most) std::tie(sum.most, sum.stack) = std::tie(weight, stack);
    if (sum.total > best.total) best = sum;
  }
  return {best.stack, best.total};
}

std::map<MethodId, double> Stacks::Totals(const StackWeights& weights) const {
  // Going by nodes costs less than a walk of each stack. A node's id is greater than its parent's.
  std::map<NodeId, double> below;
  for (const auto& [stack, weight] : weights) below[stack] += weight;
  std::map<MethodId, double> totals;
  for (auto entry = below.rbegin(); entry != below.rend() && entry->first != kRoot; ++entry) {
    const auto [node, weight] = *entry;
    below[tree_.parent(node)] += weight;
    const MethodId method = tree_.method_of(node);
    if ((marks_[method] & kSite) != 0 && !Holds(tree_.parent(node), method))
      totals[method] += weight;
  }
  return totals;
}

}  // namespace tailfin::explain
