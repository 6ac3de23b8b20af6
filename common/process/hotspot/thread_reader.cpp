#include "common/process/hotspot/thread_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/java_names.hpp"
#include "common/process/symbols/process_memory.hpp"
#include "common/walk/hotspot/metadata.hpp"

namespace tailfin::hotspot {
namespace {

constexpr size_t kMostThreads = 1 << 17;

constexpr JavaField kId{"java/lang/Thread", "tid"};
constexpr JavaField kName{"java/lang/Thread", "name"};
constexpr JavaField kVmThread{"java/lang/Thread", "eetop"};
constexpr JavaField kBlocker{"java/lang/Thread", "parkBlocker"};
constexpr JavaField kStatus{"java/lang/Thread", "threadStatus"};
// JDK 19 moved the status into a second object.
constexpr JavaField kHolder{"java/lang/Thread", "holder"};
constexpr JavaField kHeldStatus{"java/lang/Thread$FieldHolder", "threadStatus"};
constexpr JavaField kLockOwner{"java/util/concurrent/locks/AbstractOwnableSynchronizer",
                               "exclusiveOwnerThread"};

// The bits of a status, as JVMTI has them.
constexpr int kRunnable = 0x4, kWaitsForEver = 0x10, kWaitsForSomeTime = 0x20, kParked = 0x200,
              kBlocked = 0x400;

std::string StateName(int status) {
  if ((status & kBlocked) != 0) return "BLOCKED";
  if ((status & kWaitsForEver) != 0) return "WAITING";
  if ((status & kWaitsForSomeTime) != 0) return "TIMED_WAITING";
  return (status & kRunnable) != 0 ? "RUNNABLE" : "";
}

}  // namespace

bool JavaThreadFacts::IsNamedBy(const OwnerMark& mark) const {
  if (mark.thread.id != 0) return mark.thread.id == platform.id || mark.thread.id == mounted.id;
  if (mark.locked_object != 0) return std::ranges::count(light_locks, mark.locked_object) != 0;
  return mark.address != 0 &&
         (mark.address == address || (mark.address >= stack_limit && mark.address < stack_base));
}

ThreadReader::ThreadReader(RemoteVm vm, const Tables<RemoteVm>& tables, JavaHeap& heap)
    : vm_(vm),
      heap_(heap),
      list_{tables.Optional("Threads::_thread_list"), tables.Optional("JavaThread::_next"),
            tables.Optional("ThreadsSMRSupport::_java_thread_list"),
            tables.Optional("ThreadsList::_length"), tables.Optional("ThreadsList::_threads")},
      monitor_{tables.Optional("JavaThread::_current_pending_monitor",
                               "Thread::_current_pending_monitor"),
               tables.Optional("JavaThread::_current_waiting_monitor",
                               "Thread::_current_waiting_monitor"),
               tables.Optional("ObjectMonitor::_object"), tables.Optional("ObjectMonitor::_owner"),
               tables.Optional("ObjectMonitor::_stack_locker")},
      light_locks_{tables.Optional("JavaThread::_lock_stack"), tables.Optional("LockStack::_top"),
                   tables.Optional("LockStack::_base[0]")} {}

bool ThreadReader::HasThreads(RemoteVm vm, const Tables<RemoteVm>& tables) {
  return Load<int>(vm, tables.Optional("Threads::_number_of_threads")) > 0;
}

pid_t ThreadReader::OsIdOf(Address thread) const {
  return Load<pid_t>(vm_, Load(vm_, thread + vm_->thread.os_thread) + vm_->thread.os_id);
}

// The JVM replaces its list, and frees the old one, whenever a thread begins or ends.
std::unordered_map<pid_t, Address> ThreadReader::List() const {
  constexpr int kTries = 4;
  const Place head = list_.list != kAbsent ? list_.list : list_.first;
  for (int tries = 1;; ++tries) {
    const Address before = Load(vm_, head);
    std::unordered_map<pid_t, Address> threads = ReadList();
    vm_.memory().Forget();
    if (Load(vm_, head) == before || tries == kTries) return threads;
  }
}

std::unordered_map<pid_t, Address> ThreadReader::ReadList() const {
  std::vector<Address> addresses;
  if (list_.list != kAbsent) {
    const Address list = Load(vm_, list_.list);
    addresses.resize(std::min<size_t>(Load<uint32_t>(vm_, list + list_.length), kMostThreads));
    vm_.Read(Load(vm_, list + list_.threads), addresses.data(), addresses.size() * sizeof(Address));
  }
  std::unordered_map<pid_t, Address> threads;
  Address next = list_.list == kAbsent ? Load(vm_, list_.first) : 0;
  for (size_t index = 0; index < kMostThreads && (index < addresses.size() || next != 0); ++index) {
    // Each thread has pages of its own, and the cache holds only so many.
    if (index % 1024 == 1023) vm_.memory().Forget();
    const Address thread = next != 0 ? next : addresses[index];
    if (next != 0) next = Load(vm_, next + list_.next);
    threads.try_emplace(OsIdOf(thread), thread);
  }
  return threads;
}

// The object points back to its JavaThread, which no other object that has taken its place does.
Object ThreadReader::ObjectOf(Address thread) {
  const Object object = heap_.FromVmField(thread + vm_->heap.thread_object);
  return heap_.Number<Address>(object, kVmThread) == thread ? object : Object();
}

JavaIdentity ThreadReader::ReadIdentity(Object thread, const std::string& os_name) {
  const Object name = heap_.Follow(thread, kName);
  JavaIdentity identity{heap_.Number<uint64_t>(thread, kId), heap_.Text(name)};
  // The kernel has the first bytes of the name, except of the first thread, which the launcher
  // made.
  const bool is_confirmed =
      identity.name == "main" || (!os_name.empty() && identity.name.starts_with(os_name));
  const bool is_stale = name.is_stale || heap_.Follow(name, {"java/lang/String", "value"}).is_stale;
  if (is_stale && !is_confirmed) identity.name = os_name;
  if (identity.name.empty() && identity.id != 0) identity.name = fmt::format("#{}", identity.id);
  return identity;
}

JavaIdentity ThreadReader::Identify(Address thread, const std::string& os_name) {
  return ReadIdentity(ObjectOf(thread), os_name);
}

std::string ThreadReader::NameObject(Object object) const {
  const Class<RemoteVm> klass(heap_.ClassOf(object), vm_);
  return fmt::format("{}@{:x}", ClassName(klass.name(), klass.is_hidden()), object.address);
}

void ThreadReader::DescribeMonitor(Address monitor, bool is_entering, JavaThreadFacts& facts) {
  const Object object = heap_.FromVmField(monitor + monitor_.object);
  facts.waiting_for = !object.is_stale && heap_.IsInstance(object, "java/lang/Object")
                          ? NameObject(object)
                          : fmt::format("monitor@{:x}", monitor);
  if (!is_entering) return;
  // The first waiter makes the monitor. If the owner has only a light lock then, it is not named.
  constexpr Address kUnnamedOwner = 1, kBeingFreed = 2;
  const Address owner = Load(vm_, monitor + monitor_.owner);
  OwnerMark& mark = facts.owner = {.is_monitor = true};
  if (owner == kUnnamedOwner) {
    if (monitor_.stack_locker != kAbsent) mark.address = Load(vm_, monitor + monitor_.stack_locker);
    if (mark.address == 0) mark.locked_object = object.address;
    facts.is_in_doubt = mark.address == 0 && object.is_stale;
  } else if (vm_->thread.mounted_id == kAbsent) {
    mark.address = owner;
  } else if (owner > kBeingFreed) {
    mark.thread = {owner, fmt::format("#{}", owner)};
  }
}

void ThreadReader::DescribeBlocker(Object blocker, JavaThreadFacts& facts) {
  facts.is_in_doubt = blocker && blocker.is_stale;
  if (!heap_.IsInstance(blocker, "java/lang/Object")) return;
  // Hardly any object that takes the place of another is one of these.
  const bool is_for_waiting = Class<RemoteVm>(heap_.ClassOf(blocker), vm_)
                                  .name()
                                  .starts_with("java/util/concurrent/locks/");
  if (blocker.is_stale && !is_for_waiting) return;
  facts.waiting_for = NameObject(blocker);
  const Object owner = heap_.Follow(blocker, kLockOwner);
  facts.owner.thread = ReadIdentity(owner, "");
  facts.is_in_doubt = owner && facts.owner.thread.id == 0;
}

JavaThreadFacts ThreadReader::DescribeParked(Object thread) {
  constexpr auto kStates =
      std::to_array<std::pair<const char*, const char*>>({{"PARKED", "WAITING"},
                                                          {"WAIT", "WAITING"},
                                                          {"TIMED_PARKED", "TIMED_WAITING"},
                                                          {"TIMED_WAIT", "TIMED_WAITING"},
                                                          {"BLOCKED", "BLOCKED"}});
  if (virtual_states_.empty()) {
    for (const auto& [constant, name] : kStates) {
      const Address place = heap_.PlaceOfStatic(heap_.ClassOf(thread), constant);
      if (place != 0) virtual_states_[Load<int>(vm_, place)] = name;
    }
  }
  JavaThreadFacts facts;
  facts.mounted = ReadIdentity(thread, "");
  const auto state =
      virtual_states_.find(heap_.Number<int>(thread, {"java/lang/VirtualThread", "state"}));
  facts.state = state != virtual_states_.end() ? state->second : "RUNNABLE";
  DescribeBlocker(heap_.Follow(thread, kBlocker), facts);
  return facts;
}

bool ThreadReader::EntersMonitor(Address thread) const {
  const std::string monitor =
      symbols::ReadProcessMemory(vm_.memory().pid(), thread + monitor_.entered, sizeof(Address));
  return monitor.find_first_not_of('\0') != std::string::npos;
}

JavaThreadFacts ThreadReader::DescribeMarks(Address thread) const {
  JavaThreadFacts facts;
  if (vm_->thread.mounted_id != kAbsent)
    facts.mounted.id = Load(vm_, thread + vm_->thread.mounted_id);
  facts.address = thread;
  facts.stack_base = Load(vm_, thread + vm_->thread.stack_base);
  facts.stack_limit = facts.stack_base - Load(vm_, thread + vm_->thread.stack_size);
  if (light_locks_.in_thread != kAbsent) {
    constexpr size_t kMostLightLocks = 8;
    const Address locks = thread + light_locks_.in_thread;
    const Address top = thread + Load<uint32_t>(vm_, locks + light_locks_.top);
    for (Address slot = locks + light_locks_.base;
         slot < top && facts.light_locks.size() < kMostLightLocks; slot += sizeof(Address)) {
      facts.light_locks.push_back(Load(vm_, slot));
    }
  }
  return facts;
}

JavaThreadFacts ThreadReader::Describe(Address thread, const std::string& os_name) {
  JavaThreadFacts facts = DescribeMarks(thread);
  facts.mounted = {};
  const Object platform = ObjectOf(thread);
  facts.platform = ReadIdentity(platform, os_name);
  Object current = platform;
  if (vm_->thread.mounted_thread != kAbsent) {
    const Object mounted = heap_.FromVmField(thread + vm_->thread.mounted_thread);
    if (heap_.IsInstance(mounted, "java/lang/VirtualThread")) {
      facts.mounted = ReadIdentity(mounted, "");
      current = mounted;
    }
  }
  const int status = vm_->version >= 19
                         ? heap_.Number<int>(heap_.Follow(platform, kHolder), kHeldStatus)
                         : heap_.Number<int>(platform, kStatus);
  facts.state = StateName(status);
  facts.is_in_doubt = facts.state.empty();

  // A thread that has been notified enters its monitor again without saying so in the first field.
  if (const Address entered = Load(vm_, thread + monitor_.entered); entered != 0) {
    facts.state = "BLOCKED";
    DescribeMonitor(entered, true, facts);
  } else if (const Address waited_on = Load(vm_, thread + monitor_.waited_on); waited_on != 0) {
    DescribeMonitor(waited_on, (status & kBlocked) != 0, facts);
  } else if ((status & kParked) != 0) {
    DescribeBlocker(heap_.Follow(current, kBlocker), facts);
  }
  return facts;
}

}  // namespace tailfin::hotspot
