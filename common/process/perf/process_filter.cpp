#include "common/process/perf/process_filter.hpp"

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <cstring>
#include <vector>

namespace tailfin::perf {
namespace {

using Code = std::vector<bpf_insn>;

// Where a program keeps the map's key and value, below its frame pointer.
constexpr int16_t kPidSlot = -4, kValueSlot = -8;
// The ids of the thread and of its process, in a nested namespace.
constexpr int16_t kInnerIdsSlot = -16;

// The kernel wants every byte that a command does not use to be zero.
bpf_attr NoAttributes() {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);
  return attributes;
}

int Bpf(bpf_cmd command, bpf_attr& attributes) {
  return static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

bpf_insn Instruction(int code, uint8_t target, uint8_t source, int16_t offset, int32_t constant) {
  return {static_cast<uint8_t>(code), target, source, offset, constant};
}
bpf_insn Assign(uint8_t target, int32_t constant) {
  return Instruction(BPF_ALU64 | BPF_MOV | BPF_K, target, 0, 0, constant);
}
bpf_insn Call(bpf_func_id helper) { return Instruction(BPF_JMP | BPF_CALL, 0, 0, 0, helper); }
// Skips that many instructions if the comparison of register 0 with the constant holds.
bpf_insn SkipIf(int comparison, int32_t constant, int16_t count) {
  return Instruction(BPF_JMP | comparison | BPF_K, BPF_REG_0, 0, count, constant);
}

void Append(Code& code, const Code& more) { code.insert(code.end(), more.begin(), more.end()); }

Code Return(int32_t value) {
  return {Assign(BPF_REG_0, value), Instruction(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)};
}

Code PointAt(uint8_t target, int16_t slot) {
  return {Instruction(BPF_ALU64 | BPF_MOV | BPF_X, target, BPF_REG_10, 0, 0),
          Instruction(BPF_ALU64 | BPF_ADD, target, 0, 0, slot)};
}

// The first two arguments of a helper for maps. Loading the map takes two instructions.
Code PassMapAndPid(const Descriptor& map) {
  Code code{Instruction(BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, map.get()), {}};
  Append(code, PointAt(BPF_REG_2, kPidSlot));
  return code;
}

// With 0 for the process itself.
struct stat PidNamespaceOf(pid_t pid) {
  struct stat space {};
  stat(("/proc/" + (pid != 0 ? std::to_string(pid) : "self") + "/ns/pid").c_str(), &space);
  return space;
}

Code AssignWide(uint8_t target, uint64_t value) {
  return {Instruction(BPF_LD | BPF_DW, target, 0, 0, static_cast<int32_t>(value)),
          Instruction(0, 0, 0, 0, static_cast<int32_t>(value >> 32))};
}

// Leaves the running process's id in register 0. In a nested namespace it is 0 for the processes
// of any other.
Code FindRunningProcess() {
  if (IsInInitialPidNamespace()) {
    return {Call(BPF_FUNC_get_current_pid_tgid),
            Instruction(BPF_ALU64 | BPF_RSH | BPF_K, BPF_REG_0, 0, 0, 32)};
  }
  const struct stat own = PidNamespaceOf(0);
  constexpr int kMinorBits = 20;  // Of the kernel's own numbers for devices.
  Code code = AssignWide(BPF_REG_1, uint64_t{major(own.st_dev)} << kMinorBits | minor(own.st_dev));
  Append(code, AssignWide(BPF_REG_2, own.st_ino));
  Append(code, PointAt(BPF_REG_3, kInnerIdsSlot));
  Append(code, {Assign(BPF_REG_4, sizeof(bpf_pidns_info)), Call(BPF_FUNC_get_ns_current_pid_tgid),
                Instruction(BPF_LDX | BPF_MEM, BPF_REG_0, BPF_REG_10, kInnerIdsSlot + 4, 0)});
  return code;
}

// Leaves the address of the running process's value in register 0, or null.
Code LookUpRunningProcess(const Descriptor& map) {
  Code code = FindRunningProcess();
  Append(code, {SkipIf(BPF_JNE, 0, 2)});
  Append(code, Return(0));
  code.push_back(Instruction(BPF_STX | BPF_MEM, BPF_REG_10, BPF_REG_0, kPidSlot, 0));
  Append(code, PassMapAndPid(map));
  code.push_back(Call(BPF_FUNC_map_lookup_elem));
  return code;
}

Descriptor Load(const Code& code) {
  bpf_attr attributes = NoAttributes();
  attributes.prog_type = BPF_PROG_TYPE_PERF_EVENT;
  attributes.insn_cnt = code.size();
  attributes.insns = reinterpret_cast<uintptr_t>(code.data());
  attributes.license = reinterpret_cast<uintptr_t>("");  // No helper here asks for one.
  std::strcpy(attributes.prog_name, "tailfin");          // NOLINT(*.strcpy): it fits.
  return Descriptor(Bpf(BPF_PROG_LOAD, attributes));
}

}  // namespace

// Its inode is a constant of the kernel.
bool IsInInitialPidNamespace() {
  constexpr ino_t kInitial = 0xEFFFFFFC;
  static const bool is_initial = PidNamespaceOf(0).st_ino == kInitial;
  return is_initial;
}

bool ProcessFilter::CanSee(pid_t pid) {
  return IsInInitialPidNamespace() || PidNamespaceOf(pid).st_ino == PidNamespaceOf(0).st_ino;
}

ProcessFilter::ProcessFilter(uint32_t most_processes) {
  bpf_attr attributes = NoAttributes();
  attributes.map_type = BPF_MAP_TYPE_HASH;
  attributes.key_size = sizeof(pid_t);
  attributes.value_size = sizeof(uint32_t);
  attributes.max_entries = most_processes;
  map_ = Descriptor(Bpf(BPF_MAP_CREATE, attributes));
}

Descriptor ProcessFilter::LoadGate(uint32_t key) const {
  Code code = LookUpRunningProcess(map_);
  Append(code, {SkipIf(BPF_JEQ, 0, 4), Instruction(BPF_LDX | BPF_MEM, BPF_REG_0, BPF_REG_0, 0, 0),
                SkipIf(BPF_JNE, static_cast<int32_t>(key), 2)});
  Append(code, Return(1));
  Append(code, Return(0));
  return Load(code);
}

Descriptor ProcessFilter::LoadEnroller(uint32_t key) const {
  Code add{Instruction(BPF_ST | BPF_MEM, BPF_REG_10, 0, kValueSlot, static_cast<int32_t>(key))};
  Append(add, PassMapAndPid(map_));
  Append(add, PointAt(BPF_REG_3, kValueSlot));
  Append(add, {Assign(BPF_REG_4, BPF_NOEXIST), Call(BPF_FUNC_map_update_elem)});

  Code code = LookUpRunningProcess(map_);  // A look takes no lock, as an update would.
  code.push_back(SkipIf(BPF_JNE, 0, static_cast<int16_t>(add.size())));
  Append(code, add);
  Append(code, Return(0));
  return Load(code);
}

bool ProcessFilter::Set(pid_t pid, uint32_t key) const {
  bpf_attr attributes = NoAttributes();
  attributes.map_fd = map_.get();
  attributes.key = reinterpret_cast<uintptr_t>(&pid);
  attributes.value = reinterpret_cast<uintptr_t>(&key);
  return Bpf(BPF_MAP_UPDATE_ELEM, attributes) == 0;
}

void ProcessFilter::Erase(pid_t pid) const {
  bpf_attr attributes = NoAttributes();
  attributes.map_fd = map_.get();
  attributes.key = reinterpret_cast<uintptr_t>(&pid);
  Bpf(BPF_MAP_DELETE_ELEM, attributes);
}

bool AttachProgram(const Descriptor& event, const Descriptor& program) {
  return program && ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program.get()) == 0;
}

}  // namespace tailfin::perf
