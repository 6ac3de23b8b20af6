#include "daemon/store/reserve.hpp"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::daemon::store {
namespace {

struct ReserveHalf {
  uint64_t sequence;
  std::string_view frame;
};

// Nothing if it is torn, or was never written.
std::optional<ReserveHalf> ParseHalf(std::string_view rest) {
  try {
    const auto hash = tfin::Take<uint64_t>(rest);
    const std::string_view hashed = rest;
    const auto sequence = tfin::Take<uint64_t>(rest);
    const auto size = tfin::Take<uint32_t>(rest);
    const std::string_view frame = tfin::Take(rest, size);
    if (hash != XXH3_64bits(hashed.data(), hashed.size() - rest.size())) return std::nullopt;
    return ReserveHalf{sequence, frame};
  } catch (const tfin::Malformed&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<StreamRecord> Reserve::Read() {
  std::vector<StreamRecord> records;
  const std::string bytes = site_.is_durable ? ReadSmallFile(path_).value_or("") : "";
  size_ = bytes.size();
  if (bytes.find_first_not_of('\0') == std::string::npos) return records;
  std::optional<ReserveHalf> newest = ParseHalf(bytes);
  const std::optional<ReserveHalf> second = ParseHalf(std::string_view(bytes).substr(size_ / 2));
  if (second && (!newest || second->sequence > newest->sequence)) newest = second;
  try {
    if (!newest) throw tfin::Malformed("its checksums differ");
    sequence_ = newest->sequence + 1;
    if (newest->frame.empty()) return records;
    const std::string content = tfin::Decompress(newest->frame);
    for (std::string_view rest = content; !rest.empty();) {
      const auto record_size = tfin::Take<uint32_t>(rest);
      if (auto record = DecodeRecord(tfin::Take(rest, record_size))) {
        records.push_back(std::move(*record));
      }
    }
  } catch (const tfin::Malformed& damage) {
    LogWarning("the reserve is damaged", {{"path", path_}, {"cause", damage.what()}});
  }
  return records;
}

void Reserve::Update() {
  if (!site_.is_durable) return;
  SaveStreams();
  if (size_ != budget_.ReserveSize()) {
    // The second half moves with the size, so the latest records must be in the first.
    if (size_ != 0 && sequence_ % 2 == 0) WriteNextHalf();
    Allocate();
  }
  if (size_ != 0 && written_version_ != catalog_.unsaved_version()) WriteNextHalf();
}

void Reserve::WriteNextHalf() {
  const uint64_t version = catalog_.unsaved_version();
  std::vector<std::pair<model::Nanos, std::string>> by_beginning;
  for (const uint64_t id : catalog_.ListUnsaved()) {
    const StreamHandle handle = catalog_.Acquire(id);
    if (!handle) continue;
    const std::lock_guard lock(handle->folder_lock());
    by_beginning.emplace_back(handle->state().identity.began, handle->ShortRecord());
  }
  std::ranges::sort(by_beginning);
  std::vector<std::string> records;
  records.reserve(by_beginning.size());
  for (auto& [began, record] : by_beginning) records.push_back(std::move(record));
  const auto [bytes, left_out] = Pack(records);
  if (!std::exchange(has_overflowed_, left_out != 0) && left_out != 0) {
    LogWarning("the disk is full, and the next daemon will not know of the oldest processes",
               {{"processes", static_cast<int64_t>(left_out)}});
  }
  try {
    File file = OpenFile(path_, O_WRONLY);
    const auto offset = static_cast<off_t>(sequence_ % 2 * (size_ / 2));
    if (lseek(file.fd(), offset, SEEK_SET) < 0) throw SystemError("cannot write " + path_, errno);
    file.Write(bytes);
    ++sequence_;
    written_version_ = version;
  } catch (const SystemError&) {
    size_ = 0;  // It may have been deleted. The streams meet any other trouble too, and tell it.
  }
}

void Reserve::Sync() const {
  try {
    if (size_ != 0 && !catalog_.ListUnsaved().empty()) OpenFile(path_).Sync();
  } catch (const SystemError& error) {
    LogWarning("a file is not synced", {{"cause", error.what()}});
  }
}

// On a full disk it keeps the size that it has, and the next call tries again.
void Reserve::Allocate() {
  const uint64_t wanted = budget_.ReserveSize();
  try {
    File file = CreateFile(path_, O_RDWR);
    const uint64_t before = file.Size();
    if (before > wanted ||
        (before < wanted && posix_fallocate(file.fd(), 0, static_cast<off_t>(wanted)) != 0)) {
      file.Truncate(std::min(before, wanted));
    }
    const uint64_t size = file.Size();
    if (std::exchange(size_, size) != size) written_version_.reset();
  } catch (const SystemError&) {
    size_ = 0;
  }
}

// After a few that fail, the others would too.
void Reserve::SaveStreams() {
  constexpr int kMostFailures = 16;
  int failures = 0;
  for (const uint64_t id : catalog_.ListUnsaved()) {
    const StreamHandle handle = catalog_.Acquire(id);
    const StreamEdit stream(handle);
    if (!stream) continue;
    stream->Save();
    if (!stream->is_saved() && !stream->has_given_up_folder() && ++failures == kMostFailures)
      return;
  }
}

std::pair<std::string, size_t> Reserve::Pack(const std::vector<std::string>& records) const {
  for (size_t left_out = 0;; left_out += (records.size() - left_out + 7) / 8) {
    std::string content;
    for (size_t index = left_out; index < records.size(); ++index) {
      tfin::Append(content, static_cast<uint32_t>(records[index].size()));
      content += records[index];
    }
    std::string frame;
    if (!content.empty()) tfin::Compress(content, {}, frame);
    std::string hashed;
    tfin::Append(hashed, sequence_);
    tfin::Append(hashed, static_cast<uint32_t>(frame.size()));
    hashed += frame;
    std::string bytes;
    tfin::Append(bytes, uint64_t{XXH3_64bits(hashed.data(), hashed.size())});
    bytes += hashed;
    if (bytes.size() <= size_ / 2 || content.empty()) return {std::move(bytes), left_out};
  }
}

}  // namespace tailfin::daemon::store
