#include "common/process/python/frame_reader.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <span>

#include "common/process/procfs.hpp"
#include "common/settings/limits.hpp"

namespace tailfin::python {
namespace {

constexpr int kTries = 24;
constexpr size_t kPageSize = 4096, kMostPages = 256, kMostSparePages = 4;
constexpr size_t kCopyOfState = 576;  // Layout has no larger offset into it.

// Who owns a frame, from 3.11 on. Those above these only mark a call of the interpreter's loop.
constexpr uint8_t kOwnedByThread = 0, kOwnedByGenerator = 1, kOwnedByFrameObject = 2;

// The thread's state, and then its pages. One for each thread of ours saves memory.
std::string& Copy() {
  thread_local std::string copy;
  return copy;
}

}  // namespace

void FrameReader::CopyPages() {
  std::vector<iovec> remote{{reinterpret_cast<void*>(thread_state_), kCopyOfState}};
  const Layout& layout = objects_.layout();
  remote[0].iov_len = std::max(layout.thread.frame, layout.thread.id) + sizeof(Address);
  const size_t state_size = remote[0].iov_len;
  for (const Address page : pages_) remote.push_back({reinterpret_cast<void*>(page), kPageSize});
  Copy().resize(std::max(Copy().size(), kCopyOfState + pages_.size() * kPageSize));
  const std::array<iovec, 2> local{
      {{Copy().data(), state_size}, {&Copy()[kCopyOfState], pages_.size() * kPageSize}}};
  const auto read = [&](pid_t id) {
    return process_vm_readv(id, local.data(), local.size(), remote.data(), remote.size(), 0);
  };
  ssize_t count = read(objects_.pid());
  if (count < 0 && errno == ESRCH) count = read(LivingThread(objects_.pid()));
  if (std::cmp_less(count, state_size)) std::fill_n(Copy().begin(), kCopyOfState, '\0');
  // The copy ends at a page that has been unmapped.
  copied_pages_ = std::cmp_less(count, state_size) ? 0 : (count - state_size) / kPageSize;
  if (copied_pages_ < pages_.size())
    pages_.erase(pages_.begin() + static_cast<ptrdiff_t>(copied_pages_));
  used_pages_.clear();
  has_read_late_ = false;
}

// The result lasts until the next call. Older versions scatter their frames over the heap, and each
// is read by itself.
std::string_view FrameReader::Bytes(Address address, size_t size) {
  if (objects_.layout().minor <= 10) return late_bytes_ = objects_.Read(address, size);
  late_bytes_.clear();
  const std::span copied = std::span(pages_).first(copied_pages_);
  bool is_copied = true;
  for (Address at = address; at - address < size; at += kPageSize - at % kPageSize) {
    const Address page = at - at % kPageSize;
    if (std::ranges::count(used_pages_, page) == 0) used_pages_.push_back(page);
    const auto found = std::ranges::find(copied, page);
    is_copied = is_copied && found != copied.end();
    if (!is_copied) continue;
    late_bytes_.append(Copy(), kCopyOfState + (found - copied.begin()) * kPageSize + at - page,
                       std::min(size - late_bytes_.size(), kPageSize - at % kPageSize));
  }
  has_read_late_ |= !is_copied;
  return is_copied ? late_bytes_ : late_bytes_ = objects_.Read(address, size);
}

Address FrameReader::FindTop() {
  const Layout& layout = objects_.layout();
  id_ = ValueAt(Copy(), layout.thread.id);
  const Address top = ValueAt(Copy(), layout.thread.frame);
  if (!layout.thread.frame_in_record || top == 0) return top;
  return ValueAt(Bytes(top + *layout.thread.frame_in_record, sizeof top), 0);
}

int64_t FrameReader::OffsetOf(std::string_view frame, Address code) const {
  const Layout& layout = objects_.layout();
  if (layout.minor <= 10)
    return int64_t{ValueAt<int32_t>(frame, layout.frame.instruction)} *
           (layout.minor == 10 ? 2 : 1);
  Address bytecode = code + layout.code.bytecode;
  const bool has_copies = layout.is_free_threaded && layout.frame.bytecode_copy != 0;
  if (const uint64_t copy = has_copies ? ValueAt<uint32_t>(frame, layout.frame.bytecode_copy) : 0)
    bytecode = objects_.Word(objects_.Word(code + layout.code.bytecode_copies) + 8 * (copy + 1));
  return static_cast<int64_t>(ValueAt(frame, layout.frame.instruction) - bytecode);
}

// A generator's frame is on the heap, and so was copied at another moment than its caller's, whose
// place a later call may have taken. A short loop can make that call again by chance.
bool FrameReader::IsStillThere(Address address, std::string_view frame) const {
  const uint64_t place = objects_.layout().frame.code;
  for (int look = 0; look < 3; ++look) {
    if (objects_.Word(address + place) != ValueAt(frame, place)) return false;
  }
  return true;
}

// Leaves a frame without a source in `stack` for each of the records.
FrameReader::Verdict FrameReader::Walk(std::vector<Record>& records, Stack& stack) {
  const Layout& layout = objects_.layout();
  const size_t size = std::max(layout.frame.state, layout.frame.bytecode_copy + 3) + 1;
  bool is_doubtful = false, is_root = true, is_below_generator = false;
  Address landmark = 0;
  size_t steps = 0;
  for (Address address = FindTop(); address != 0;) {
    // Frames of two moments can form a cycle.
    if (address == landmark) return Verdict::kBad;
    if (std::has_single_bit(++steps)) landmark = address;
    if (records.size() == settings::kMaxFrames || stack.loops.size() > settings::kMaxFrames) {
      stack.truncated = is_root = true;
      break;
    }
    const std::string_view frame = Bytes(address, size);
    if (frame.size() != size) return Verdict::kBad;
    const auto state = ValueAt<uint8_t>(frame, layout.frame.state);
    if (layout.minor >= 12 && state > kOwnedByFrameObject) {
      if (!stack.frames.empty()) stack.frames.back().is_entry = true;
      stack.loops.push_back(address);
      is_root = true;
    } else {
      const bool is_entry =
          layout.minor <= 10 || (layout.minor == 11 && frame[layout.frame.state - 1] != 0);
      const Address code = Untagged(ValueAt(frame, layout.frame.code));
      records.push_back({address, code, OffsetOf(frame, code)});
      stack.frames.push_back({nullptr, is_entry});
      if (layout.minor >= 11 && std::exchange(is_below_generator, state == kOwnedByGenerator) &&
          state == kOwnedByThread) {
        is_doubtful |= !IsStillThere(address, frame);
      }
      // A generator that has yielded forgets its caller.
      is_root = is_entry && (layout.minor <= 10 || state == kOwnedByThread);
      is_doubtful |= layout.minor <= 10 ? state != (layout.minor == 9 ? 1 : 0)
                                        : state != kOwnedByThread && state != kOwnedByGenerator;
    }
    address = ValueAt(frame, layout.frame.caller);
  }
  stack.truncated |= !is_root;
  return is_doubtful || !is_root || has_read_late_ ? Verdict::kDoubtful : Verdict::kGood;
}

FrameReader::Verdict FrameReader::Name(const std::vector<Record>& records, CodeObjects& codes,
                                       Stack& stack) {
  // The outer frames that are as they were have kept their code objects alive.
  const size_t first_unchanged =
      std::mismatch(records.rbegin(), records.rend(), last_.rbegin(), last_.rend()).first.base() -
      records.begin();
  Verdict verdict = Verdict::kGood;
  first_frame_of_thread_ = 0;
  for (size_t at = 0; at < records.size(); ++at) {
    const Record& record = records[at];
    CodeObject* const code = codes.Find(record.code, at >= first_unchanged);
    if (code == nullptr || !code->Holds(record.offset)) return Verdict::kBad;
    if (code->ReturnsAt(record.offset)) verdict = Verdict::kDoubtful;
    if (!code->is_hidden()) stack.frames[at].source = code->FrameAt(record.offset);
    if (code->starts_thread()) first_frame_of_thread_ = record.address;
  }
  std::erase_if(stack.frames, [](const Frame& frame) { return !frame.source; });
  return verdict;
}

// A function that runs for a microsecond has returned by the end of a reading, and a generator has
// lost its caller. To take only the next good reading would give their time to functions that last
// longer. So the leaf of the first goes on top of that one, if calls that are known lead to it.
bool FrameReader::Graft(const Reading& first, Reading& good, CodeObjects& codes) {
  constexpr size_t kLongestGraft = 8;
  const KnownCalls& calls = codes.calls();
  const std::vector<Record>& top = first.records;
  size_t length = 0, cut = 0;
  for (size_t at = 0; at < std::min(top.size(), kLongestGraft); ++at) {
    const auto caller = std::ranges::find_if(good.records, [&](const Record& record) {
      return calls.Has(record.code, top[at].code) &&
             (at + 1 == top.size() || top[at + 1].code == record.code ||
              !calls.Has(top[at + 1].code, top[at].code));
    });
    if (caller != good.records.end()) {
      length = at + 1;
      cut = caller - good.records.begin();
      break;
    }
    if (at + 1 == top.size() || !calls.Has(top[at + 1].code, top[at].code)) break;
  }
  if (length == 0) return false;
  const auto splice = [&](const auto& from, auto& to) {
    to.erase(to.begin(), to.begin() + static_cast<ptrdiff_t>(cut));
    to.insert(to.begin(), from.begin(), from.begin() + static_cast<ptrdiff_t>(length));
  };
  splice(top, good.records);
  splice(first.stack.frames, good.stack.frames);
  return true;
}

// A thread may also stand still in a frame that is about to return. Equal readings prove that.
Stack FrameReader::Read(CodeObjects& codes) {
  codes.BeginStack();
  std::vector<Record> before;
  int repeats = 0;
  Reading first;
  CopyPages();  // With cold caches a copy takes several times as long, so this one only warms them.
  for (int tries = 0; tries < kTries; ++tries) {
    CopyPages();
    Stack stack;
    std::vector<Record> records;
    Verdict verdict = Walk(records, stack);
    // The leaf's page comes first, since it changes soonest after the state is copied.
    const size_t most = std::min(used_pages_.size() + kMostSparePages, kMostPages);
    for (const Address page : pages_) {
      if (std::ranges::count(used_pages_, page) == 0) used_pages_.push_back(page);
    }
    pages_.assign(used_pages_.begin(), used_pages_.end());
    pages_.resize(std::min(pages_.size(), most));

    repeats = records == before ? repeats + 1 : 0;
    Reading reading{records, stack};
    // Naming takes longer than reading, and a prompt second try finds the thread near the first.
    if (verdict == Verdict::kGood || (verdict == Verdict::kDoubtful && repeats == 3))
      verdict = std::max(verdict, Name(records, codes, stack));
    if (verdict == Verdict::kGood || (verdict == Verdict::kDoubtful && repeats == 3)) {
      // Each pair counts once for each time that it is seen to be new, so the depth costs nothing.
      const auto fresh =
          std::mismatch(records.rbegin(), records.rend(), last_.rbegin(), last_.rend())
              .first.base();
      for (auto callee = records.begin(); callee != fresh && callee + 1 != records.end(); ++callee)
        codes.calls().Note(callee[1].code, callee->code);
      last_ = std::move(records);
      if (Graft(first, reading, codes) &&
          Name(reading.records, codes, reading.stack) != Verdict::kBad)
        return std::move(reading.stack);
      return stack;
    }
    if (first.records.empty()) first = std::move(reading);
    before = std::move(records);
  }
  return {.frames = {}, .is_torn = true};
}

Address FrameReader::FindThreadObject() const {
  if (first_frame_of_thread_ == 0) return 0;
  return Untagged(objects_.Word(first_frame_of_thread_ + objects_.layout().frame.locals));
}

}  // namespace tailfin::python
