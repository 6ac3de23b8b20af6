#include "daemon/store/reserve.hpp"

#include <xxhash.h>

#include <algorithm>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::daemon::store {

std::vector<StreamRecord> Reserve::Read() const {
  std::vector<StreamRecord> records;
  const std::string bytes = site_.is_durable ? ReadSmallFile(path_).value_or("") : "";
  if (bytes.empty()) return records;
  try {
    std::string_view rest = bytes;
    const auto size = tfin::Take<uint32_t>(rest);
    const auto hash = tfin::Take<uint64_t>(rest);
    const std::string_view frame = tfin::Take(rest, size);
    if (frame.empty()) return records;
    if (hash != XXH3_64bits(frame.data(), size)) throw tfin::Malformed("its checksum differs");
    const std::string content = tfin::Decompress(frame);
    for (rest = content; !rest.empty();) {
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
  if (size_ != budget_.ReserveSize()) Allocate();
  const uint64_t version = catalog_.unsaved_version();
  if (size_ == 0 || written_version_ == version) return;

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
    OpenFile(path_, O_WRONLY).Write(bytes);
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
    std::string bytes;
    tfin::Append(bytes, static_cast<uint32_t>(frame.size()));
    tfin::Append(bytes, uint64_t{XXH3_64bits(frame.data(), frame.size())});
    bytes += frame;
    if (bytes.size() <= size_ || content.empty()) return {std::move(bytes), left_out};
  }
}

}  // namespace tailfin::daemon::store
