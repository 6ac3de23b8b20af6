// The threads of another process's JVM: who they are, and what they wait for.
#pragma once

#include <sys/types.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "common/process/hotspot/java_heap.hpp"

namespace tailfin::hotspot {

struct JavaIdentity {
  uint64_t id = 0;  // 0 if there is no such thread, or its object cannot be read.
  std::string name = {};
};

// HotSpot has several ways to say who holds a lock. At most one of these is set.
struct OwnerMark {
  Address address = 0;  // Of a JavaThread, or of a place in its stack.
  JavaIdentity thread = {};
  Address locked_object = 0;  // The owner is whoever lists this among its light locks.
  bool is_monitor = false;    // Its owner may enter it again, so it never waits for itself.
};

struct JavaThreadFacts {
  JavaIdentity platform;
  JavaIdentity mounted;  // The virtual thread that it carries.
  std::string state;     // As Thread.getState has it; empty if it is not known.
  std::string waiting_for;
  OwnerMark owner;
  bool is_in_doubt = false;  // It may wait for a lock whose owner a collector has hidden.

  // By these, others' marks point to this thread.
  Address address = 0;
  Address stack_limit = 0, stack_base = 0;
  std::vector<Address> light_locks;

  bool IsNamedBy(const OwnerMark& mark) const;
};

class ThreadReader {
 public:
  ThreadReader(RemoteVm vm, const Tables<RemoteVm>& tables, JavaHeap& heap);

  // Whether the JVM has come as far as to have a thread. Its heap has its place by then.
  static bool HasThreads(RemoteVm vm, const Tables<RemoteVm>& tables);

  // HotSpot's JavaThreads, by the ids that the process has for them.
  std::unordered_map<pid_t, Address> List() const;
  pid_t OsIdOf(Address thread) const;
  // Where the name in the heap cannot be trusted, `os_name` takes its place.
  JavaIdentity Identify(Address thread, const std::string& os_name);
  JavaThreadFacts Describe(Address thread, const std::string& os_name);
  // For a virtual thread that is not mounted, which gets the identity `mounted`.
  JavaThreadFacts DescribeParked(Object thread);
  Object ObjectOf(Address thread);
  // Only what IsNamedBy needs.
  JavaThreadFacts DescribeMarks(Address thread) const;
  // It reads the thread anew.
  bool EntersMonitor(Address thread) const;

 private:
  std::unordered_map<pid_t, Address> ReadList() const;
  JavaIdentity ReadIdentity(Object thread, const std::string& os_name);
  std::string NameObject(Object object) const;
  void DescribeMonitor(Address monitor, bool is_entering, JavaThreadFacts& facts);
  void DescribeBlocker(Object blocker, JavaThreadFacts& facts);

  RemoteVm vm_;
  JavaHeap& heap_;
  struct {
    Place first, next, list, length, threads;
  } list_;
  struct {
    Place entered, waited_on, object, owner, stack_locker;
  } monitor_;
  struct {
    Place in_thread, top, base;
  } light_locks_;
  std::unordered_map<int, std::string> virtual_states_;  // Their numbers differ between JDKs.
};

}  // namespace tailfin::hotspot
