#include "daemon/features/observe/perf_records.hpp"

#include <array>
#include <ctime>

#include "common/process/perf/perf_ring.hpp"
#include "common/process/perf/user_registers.hpp"

namespace tailfin::perf {
namespace {

// A sample begins with this, and every other record ends with it.
struct Origin {
  pid_t pid;
  pid_t thread;
  int64_t time;
  uint64_t event;
};

Origin TakeOrigin(const perf_event_header& header, std::string_view& body) {
  if (header.type == PERF_RECORD_SAMPLE) return Take<Origin>(body);
  std::string_view end = body.substr(body.size() - std::min(body.size(), sizeof(Origin)));
  body.remove_suffix(end.size());
  return Take<Origin>(end);
}

std::string TakeText(std::string_view body) { return std::string(body.substr(0, body.find('\0'))); }

Sample TakeSample(const perf_event_header& header, std::string_view body) {
  Sample sample;
  sample.is_in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
  std::vector<uint64_t>* chain = &sample.chain;
  for (auto count = Take<uint64_t>(body); count > 0 && !body.empty(); --count) {
    if (const auto address = Take<uint64_t>(body); address < PERF_CONTEXT_MAX) {
      chain->push_back(address);
    } else {
      chain = address == PERF_CONTEXT_KERNEL ? &sample.kernel_chain : &sample.chain;
    }
  }
  const auto abi = Take<uint64_t>(body);
  if (abi == PERF_SAMPLE_REGS_ABI_NONE) return sample;
  sample.is_32_bit = abi == PERF_SAMPLE_REGS_ABI_32;
  sample.registers = TakeRegisters(body, sample.interpreter);
  // The room for the copy has a fixed size, and is followed by how much of it is filled.
  const uint64_t room = std::min<uint64_t>(Take<uint64_t>(body), body.size());
  std::string_view rest = body.substr(std::min<uint64_t>(room, body.size()));
  sample.stack = body.substr(0, std::min(room, Take<uint64_t>(rest)));
  return sample;
}

// In the words of /proc/PID/maps.
symbols::Mapping TakeMapping(std::string_view body) {
  constexpr std::string_view kDeleted = " (deleted)";
  const auto [begin, size, offset, device, inode, generation, access] =
      Take<std::array<uint64_t, 7>>(body);
  symbols::Mapping mapping;
  mapping.begin = begin;
  mapping.end = begin + size;
  mapping.offset = inode != 0 ? offset : 0;
  mapping.inode = inode;
  mapping.is_executable = true;
  mapping.path = TakeText(body);
  mapping.is_deleted = mapping.path.ends_with(kDeleted);
  if (mapping.is_deleted) mapping.path.resize(mapping.path.size() - kDeleted.size());
  if (mapping.path == "//anon") mapping.path.clear();
  return mapping;
}

}  // namespace

perf_event_attr QuietAttributes() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_DUMMY;
  attributes.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID;
  attributes.sample_id_all = attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.exclude_kernel = attributes.exclude_hv = 1;
  return attributes;
}

perf_event_attr ChangeAttributes() {
  perf_event_attr attributes = QuietAttributes();
  attributes.task = attributes.comm = attributes.comm_exec = 1;
  attributes.mmap = attributes.mmap2 = 1;
  return attributes;
}

perf_event_attr SampleAttributes(uint32_t type, uint64_t config, uint64_t period,
                                 uint32_t stack_bytes) {
  perf_event_attr attributes = QuietAttributes();
  attributes.type = type;
  attributes.config = config;
  attributes.sample_period = period;
  attributes.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  attributes.sample_regs_user = kWalkRegisters;
  attributes.sample_stack_user = stack_bytes;
  attributes.exclude_callchain_kernel = 1;
  return attributes;
}

int64_t TimeOfRecord(const perf_event_header& header, std::string_view body) {
  return TakeOrigin(header, body).time;
}

Record ParseRecord(const perf_event_header& header, std::string_view body) {
  using Kind = Record::Kind;
  Record record;
  const Origin origin = TakeOrigin(header, body);
  record.time = origin.time;
  record.event = origin.event;
  record.pid = origin.pid;
  record.thread = origin.thread;
  // The origin is the running thread, and a record may be about another.
  const auto take_subject = [&] {
    record.pid = Take<pid_t>(body);
    record.thread = Take<pid_t>(body);
  };
  switch (header.type) {
    case PERF_RECORD_SAMPLE:
      record.kind = Kind::kSample;
      record.sample = TakeSample(header, body);
      break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      record.kind = header.type == PERF_RECORD_FORK ? Kind::kFork : Kind::kExit;
      record.pid = Take<pid_t>(body);
      record.parent = Take<pid_t>(body);
      record.thread = Take<pid_t>(body);
      record.parent_thread = Take<pid_t>(body);
      break;
    case PERF_RECORD_COMM:
      record.kind = (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0 ? Kind::kExec : Kind::kRename;
      take_subject();
      record.name = TakeText(body);
      break;
    case PERF_RECORD_MMAP2:
      record.kind = Kind::kMapping;
      take_subject();
      record.mapping = TakeMapping(body);
      break;
    case PERF_RECORD_READ:
      record.kind = Kind::kCount;
      take_subject();
      record.count = Take<uint64_t>(body);
      break;
    case PERF_RECORD_LOST:
      record.kind = Kind::kLost;
      record.count = Take<std::array<uint64_t, 2>>(body)[1];
      break;
    default:
      break;
  }
  return record;
}

}  // namespace tailfin::perf
