// Reads the Python frames of a thread that may be running, without pausing it.
//
// A thread calls and returns while it is read, so a reading can mix two moments. From 3.11 on its
// frames lie side by side, and one system call copies them within about a microsecond. A reading
// counts only if it leads to the thread's first frame, through frames of which none has returned.
// Otherwise it is tried again at once.
#pragma once

#include <vector>

#include "common/process/python/code_objects.hpp"

namespace tailfin::python {

struct Frame {
  std::shared_ptr<const symbols::SourceFrame> source;
  bool is_entry = false;  // Native code has called it, and not the frame below.
};

struct Stack {
  std::vector<Frame> frames;  // Leaf first; none if the thread runs no Python code.
  // From 3.12 on: a place on the C stack within each call of the interpreter's loop.
  std::vector<Address> loops = {};
  bool is_torn = false;  // It has no frames, since no reading was good.
  bool truncated = false;
};

// For one thread.
class FrameReader {
 public:
  FrameReader(const Objects& objects, Address thread_state)
      : objects_(objects), thread_state_(thread_state) {}

  Address thread_state() const { return thread_state_; }
  // What the thread's state held at Layout::thread.id during the last Read.
  uint64_t last_id() const { return id_; }

  Stack Read(CodeObjects& codes);
  // The `threading.Thread` at the root of the last stack; 0 if there is none.
  Address FindThreadObject() const;

 private:
  struct Record {
    Address address, code;
    int64_t offset;  // In the bytecode.
    bool operator==(const Record&) const = default;
  };
  // As Walk leaves it.
  struct Reading {
    std::vector<Record> records;
    Stack stack;
  };
  enum class Verdict : uint8_t { kGood, kDoubtful, kBad };

  void CopyPages();
  std::string_view Bytes(Address address, size_t size);
  Address FindTop();
  bool IsStillThere(Address address, std::string_view frame) const;
  Verdict Walk(std::vector<Record>& records, Stack& stack);
  Verdict Name(const std::vector<Record>& records, CodeObjects& codes, Stack& stack);
  static bool Graft(const Reading& first, Reading& good, CodeObjects& codes);
  int64_t OffsetOf(std::string_view frame, Address code) const;

  const Objects& objects_;
  const Address thread_state_;
  uint64_t id_ = 0;
  std::vector<Record> last_;  // Of the last good reading.
  Address first_frame_of_thread_ = 0;

  std::vector<Address> pages_;  // Those that walks have needed, the latest first.
  // Of the reading at hand.
  std::vector<Address> used_pages_;
  size_t copied_pages_ = 0;
  bool has_read_late_ = false;
  std::string late_bytes_;
};

}  // namespace tailfin::python
