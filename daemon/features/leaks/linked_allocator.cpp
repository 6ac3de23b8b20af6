#include "daemon/features/leaks/linked_allocator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <mutex>

#include "common/process/symbols/elf_file.hpp"
#include "common/process/symbols/slow_files.hpp"
#include "common/settings/settings.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/runtime/worker_pool.hpp"

namespace tailfin::daemon {
namespace {

// Gives one of the names that the symbols define as a function, or nothing.
std::string FindDefined(const symbols::ElfFile::Symbols& symbols,
                        std::initializer_list<std::string_view> names) {
  for (size_t at = 0; at + sizeof(GElf_Sym) <= symbols.entries.size(); at += sizeof(GElf_Sym)) {
    GElf_Sym symbol;
    std::memcpy(&symbol, &symbols.entries[at], sizeof symbol);
    if (symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC ||
        symbol.st_name >= symbols.names.size()) {
      continue;
    }
    const std::string_view name = symbols.names.c_str() + symbol.st_name;
    if (std::ranges::count(names, name) != 0) return std::string(name);
  }
  return "";
}

std::string FindLinkedAllocator(const symbols::TargetFiles& files, const Descriptor& program) {
  const auto file = symbols::ElfFile::Open(files.Reopen(program));
  if (!file || !FindDefined(file->DynamicSymbols(), {"malloc"}).empty()) return "";
  return FindDefined(
      file->StaticSymbols(),
      {"malloc", "mallocx", "je_malloc", "je_mallocx", "_rjem_malloc", "_rjem_mallocx", "mi_malloc",
       "mi_malloc_aligned", "tc_malloc", "rpmalloc", "sn_rust_alloc"});
}

class LinkedAllocatorCheck final : public Contributor {
 public:
  explicit LinkedAllocatorCheck(symbols::TargetFiles files) : files_(std::move(files)) {}

  void Configure(const settings::Settings* settings) override {
    if (settings == nullptr || (settings->alloc_interval == 0 && !settings->leaks)) return;
    if (std::exchange(has_asked_, true)) return;
    const auto program = std::make_shared<Descriptor>(files_.LocateHeld("exe"));
    const std::lock_guard lock(mutex_);
    asked_at_ = std::chrono::steady_clock::now();
    answer_ = WorkerPool::ForProcessFiles().Submit(
        [files = files_, program] { return FindLinkedAllocator(files, *program); });
  }

  bool IsBusy() const override {
    const std::lock_guard lock(mutex_);
    return answer_.valid() &&
           std::chrono::steady_clock::now() < asked_at_ + symbols::kPatienceWithFiles;
  }

  void Contribute(ChunkSeries& series, Phase /*phase*/) override {
    std::unique_lock lock(mutex_);
    if (!answer_.valid() ||
        answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      return;
    }
    const std::string function = answer_.get();
    lock.unlock();
    if (function.empty()) return;
    series.chunk().AddNotice(fmt::format(
        "the program has an allocator linked into it, with {}; --alloc and --leaks do not see "
        "those blocks unless it is linked as a shared library",
        function));
  }

 private:
  const symbols::TargetFiles files_;
  bool has_asked_ = false;    // For the control thread.
  mutable std::mutex mutex_;  // Guards the rest.
  std::chrono::steady_clock::time_point asked_at_;
  std::future<std::string> answer_;
};

}  // namespace

std::shared_ptr<Contributor> MakeLinkedAllocatorCheck(const StreamContext& context) {
  return context.memory ? std::make_shared<LinkedAllocatorCheck>(context.files) : nullptr;
}

}  // namespace tailfin::daemon
