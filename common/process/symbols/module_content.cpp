#include "common/process/symbols/module_content.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <zlib.h>

#include <algorithm>
#include <atomic>

#include "common/process/symbols/slow_files.hpp"

namespace tailfin::symbols {
namespace {

constexpr uint64_t kLargestCopy = 4 << 20;

constinit std::atomic<uint64_t> all_copied_bytes{0};  // A figure only; it orders nothing.

// The build id and the exported names are at the start of a file. The other names and the sizes of
// the sections are at its end.
uint32_t ChecksumOfEnds(const ElfFile& file, uint64_t size) {
  const uint64_t part = std::min<uint64_t>(size, 64 << 10);
  const std::string bytes = file.Read(0, part) + file.Read(size - part, part);
  return crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// The limit on the size of files holds in memory too, and exceeding it raises a signal.
bool MayWrite(uint64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

}  // namespace

ModuleContent::ModuleContent(std::unique_ptr<ElfFile> file)
    : file_(std::move(file)), version_(FileVersion::Of(file_->fd())), build_id_(file_->BuildId()) {
  // The part of the debug data that dwz has moved away is looked for beside the original.
  if (version_.IsRecent() && version_.size <= kLargestCopy && MayWrite(version_.size) &&
      !MayHang(file_->fd()) && !file_->FindSection(".gnu_debugaltlink")) {
    CopyToMemory();
  }
  if (copied_bytes_ == 0) checksum_ = ChecksumOfEnds(*file_, version_.size);
}

ModuleContent::~ModuleContent() { all_copied_bytes -= copied_bytes_; }

void ModuleContent::CopyToMemory() {
  std::unique_ptr<ElfFile> copy;
  if ((all_copied_bytes += version_.size) <= kMostCopiedBytes) {
    Descriptor image(memfd_create("tailfin-module", MFD_CLOEXEC));
    off_t copied = 0;
    sendfile(image.get(), file_->fd(), &copied, version_.size);
    if (static_cast<uint64_t>(copied) == version_.size &&
        FileVersion::Of(file_->fd()) == version_) {
      copy = ElfFile::OpenAnyClass(std::move(image));
    }
  }
  if (!copy) {
    all_copied_bytes -= version_.size;
    return;
  }
  file_ = std::move(copy);
  copied_bytes_ = version_.size;
}

bool ModuleContent::IsIntact() const {
  if (copied_bytes_ != 0 || FileVersion::Of(file_->fd()) == version_) return true;
  // It may only have been deleted or renamed.
  return ChecksumOfEnds(*file_, version_.size) == checksum_;
}

}  // namespace tailfin::symbols
