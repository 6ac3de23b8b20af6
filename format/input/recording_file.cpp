#include "format/input/recording_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <memory>

#include "format/jfr/reader.hpp"
#include "format/jfr/records.hpp"
#include "format/tfin/record.hpp"

namespace tailfin {
namespace {

constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kOtherPackers{
    {{"PK\3\4", "zip"},
     {"\x04\x22\x4d\x18", "lz4"},
     {"\x28\xb5\x2f\xfd", "zstd"},
     {"\3757zX", "xz"}}};
constexpr size_t kCopyBufferSize = 256 << 10;

File OpenSeekable(const std::string& path, const std::string& name) {
  File file = path == "-" ? File(Descriptor(dup(STDIN_FILENO)), name) : File::Open(path);
  struct stat status {};
  if (fstat(file.fd(), &status) != 0) throw SystemError("cannot read " + name, errno);
  if (S_ISREG(status.st_mode)) return file;
  if (S_ISDIR(status.st_mode)) throw SystemError("cannot read " + name, EISDIR);
  if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode)) {
    throw NotARecording(fmt::format("{} is a device; name a .tfin or .jfr file, or a pipe", name));
  }
  File copy = File::Temporary();
  std::string buffer(kCopyBufferSize, '\0');
  while (const ssize_t got = TEMP_FAILURE_RETRY(read(file.fd(), buffer.data(), buffer.size()))) {
    if (got < 0) throw SystemError("cannot read " + name, errno);
    copy.Write({buffer.data(), static_cast<size_t>(got)});
  }
  return {Descriptor(dup(copy.fd())), name};
}

}  // namespace

RecordingFile::RecordingFile(const std::string& path)
    : name_(path == "-" ? "standard input" : path), file_(OpenSeekable(path, name_)) {
  if (tfin::ReadWhatIsSound(file_, 0, kGzipMagic.size()) == kGzipMagic) Unpack();
  size_ = file_.Size();
}

void RecordingFile::Unpack() {
  const uint64_t limit = kGzipAllowance + kMaxGzipRatio * file_.Size();
  lseek(file_.fd(), 0, SEEK_SET);
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> packed(gzdopen(dup(file_.fd()), "rb"),
                                                             gzclose);
  if (!packed) throw SystemError("cannot read " + name_, errno);
  File unpacked = File::Temporary();
  // zlib gives nothing for a call that meets damage, so small calls save the most.
  std::string buffer(32 << 10, '\0');
  uint64_t size = 0;
  for (int got = 0; (got = gzread(packed.get(), buffer.data(), buffer.size())) > 0;) {
    if ((size += got) > limit) {
      throw Error(fmt::format(
          "{} unpacks to over {} times its size; if you trust it, unpack it with gunzip first",
          name_, kMaxGzipRatio));
    }
    unpacked.Write({buffer.data(), static_cast<size_t>(got)});
  }
  int code = Z_OK;
  gzerror(packed.get(), &code);
  if (code != Z_OK) {
    packing_damage_ = {
        size, 0, code == Z_BUF_ERROR ? "the gzip data is cut short" : "the gzip data is damaged"};
  }
  file_ = File(Descriptor(dup(unpacked.fd())), name_);
}

std::vector<uint64_t> RecordingFile::FindSeams() const {
  return Recognize() == Format::kJfr ? jfr::FindSeams(file_, size_) : tfin::FindSeams(file_, size_);
}

void RecordingFile::Read(const model::ReadOptions& options, model::Sink& sink,
                         const tfin::OnCost& on_cost) const {
  if (packing_damage_) options.on_damage(*packing_damage_);
  if (Recognize() == Format::kJfr) return jfr::Read(file_, size_, options, sink);
  tfin::ReadWithCost(file_, size_, options, sink, on_cost);
}

RecordingFile::Format RecordingFile::Recognize() const {
  if (size_ == 0 && packing_damage_) {
    throw NotARecording(
        fmt::format("nothing of {} can be read: {}", name_, packing_damage_->reason));
  }
  if (size_ == 0) throw NotARecording(name_ + " is empty; name a .tfin or .jfr file");
  const std::string start = tfin::ReadWhatIsSound(file_, 0, jfr::kMagic.size());
  if (start == tfin::kMarker) return Format::kTfin;
  if (start == jfr::kMagic) return Format::kJfr;
  for (const auto& [magic, packer] : kOtherPackers) {
    if (start == magic)
      throw NotARecording(fmt::format("{} is packed with {}; unpack it first", name_, packer));
  }
  // The beginning may be what is damaged.
  const uint64_t first_record = tfin::FindRecord(file_, 0, size_);
  if (jfr::FindChunk(file_, 0, first_record) != first_record) return Format::kJfr;
  if (first_record != size_) return Format::kTfin;
  throw NotARecording(name_ + " is not a recording; name a .tfin or .jfr file");
}

}  // namespace tailfin
