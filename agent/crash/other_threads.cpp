#include "agent/crash/other_threads.hpp"

#include <dirent.h>

#include <charconv>

#include "agent/native/native_stack.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::agent {
namespace {

constexpr int64_t kLongestListing = 10'000'000;

std::string_view ReadOfThread(long folder, std::string_view id, std::string_view file,
                              std::span<char> room) {
  char path[32] = {};
  file.copy(path + id.copy(path, 16), 15);
  const long opened = SystemCall(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC);
  const long size = SystemCall(SYS_read, opened, room.data(), room.size());
  SystemCall(SYS_close, opened);
  return {room.data(), static_cast<size_t>(std::max(size, 0L))};
}

// Takes the last of the words, such as "0x7ffc12345678".
uint64_t TakeLastNumber(std::string_view& words) {
  const size_t start = words.rfind(" 0x");
  uint64_t number = 0;
  if (start == std::string_view::npos) return number;
  std::from_chars(&words[start + 3], words.data() + words.size(), number, 16);
  words.remove_suffix(words.size() - start);
  return number;
}

bool AddThread(long folder, std::string_view id, const MemoryFile& memory, OtherThreadSink& sink) {
  wire::OtherThreads::Thread thread{};
  std::from_chars(id.data(), id.data() + id.size(), thread.id);
  if (thread.id == 0 || thread.id == gettid()) return true;
  std::array<char, 256> room{};
  const std::string_view stat = ReadOfThread(folder, id, "/stat", room);
  const size_t name = stat.find('(') + 1, name_end = stat.rfind(')');
  if (name == 0 || name_end == std::string_view::npos || name_end + 2 >= stat.size()) return true;
  std::string_view(&stat[name], name_end - name).copy(thread.name, sizeof thread.name - 1);
  thread.state = stat[name_end + 2];
  if (thread.state == 'Z' || (thread.id != getpid() && wire::IsNameOfAgentThread(thread.name)))
    return true;

  std::array<uint64_t, 256> frames;
  std::span<uint64_t> addresses;
  const std::string_view call = ReadOfThread(folder, id, "/syscall", room);
  std::string_view words = call;
  const uint64_t pc = TakeLastNumber(words), sp = TakeLastNumber(words);
  if (pc != 0) {
    thread.is_truncated = !WalkBlockedThread(memory, pc, sp, addresses = frames);
    // A thread that has woken may have overwritten what was being read.
    if (std::array<char, 256> again{}; ReadOfThread(folder, id, "/syscall", again) != call)
      addresses = {};
  }
  thread.depth = addresses.size();
  return sink.Add(thread, addresses);
}

}  // namespace

void ListOtherThreadsAtCrash(OtherThreadSink& sink) {
  const int64_t deadline = wire::SteadyNow() + kLongestListing;
  const long folder =
      SystemCall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  const MemoryFile memory;
  alignas(dirent64) char entries[1024];
  bool goes_on = true;
  for (long size = 0;
       goes_on && (size = SystemCall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
    for (long at = 0; goes_on && at < size;) {
      uint16_t length = 0;
      memcpy(&length, &entries[at + offsetof(dirent64, d_reclen)], sizeof length);
      goes_on = AddThread(folder, &entries[at + offsetof(dirent64, d_name)], memory, sink) &&
                wire::SteadyNow() < deadline;
      at += length;
    }
  }
  SystemCall(SYS_close, folder);
}

}  // namespace tailfin::agent
