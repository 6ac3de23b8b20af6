#include "agent/platform/imports.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <span>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {
namespace {

#ifdef __x86_64__
constexpr uint32_t kLazySlot = R_X86_64_JUMP_SLOT, kSlot = R_X86_64_GLOB_DAT,
                   kPointer = R_X86_64_64;
#else
constexpr uint32_t kLazySlot = R_AARCH64_JUMP_SLOT, kSlot = R_AARCH64_GLOB_DAT,
                   kPointer = R_AARCH64_ABS64;
#endif

// Has the kernel add 0 to it, which fails where a store would fault.
bool IsWritable(void* word) {
  uint32_t nobody_waits = 0;
  return syscall(SYS_futex, &nobody_waits, FUTEX_WAKE_OP_PRIVATE, 0, 0, word,
                 FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

uintptr_t PageOf(uintptr_t address) { return address / getpagesize() * getpagesize(); }

// The process whose thread holds the ImportLock, or 0. Unlocking releases, and locking acquires.
constinit std::atomic<pid_t> import_lock_holder{0};

}  // namespace

ImportLock::ImportLock() {
  const pid_t process = getpid();
  const timespec pause{0, 50'000};
  // libc's own functions for sleeping would act on a request to cancel the thread.
  while (import_lock_holder.exchange(process, std::memory_order_acquire) == process) {
    SystemCall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &pause, nullptr);
  }
}

ImportLock::~ImportLock() { import_lock_holder.store(0, std::memory_order_release); }

void Import::Replace(void* expected, void* replacement) const {
  void* const page = reinterpret_cast<void*>(PageOf(reinterpret_cast<uintptr_t>(word)));
  const bool is_locked = !IsWritable(word);
  if (is_locked && (!is_protected || mprotect(page, 1, PROT_READ | PROT_WRITE) != 0)) return;
  // It releases what the replacement needs to the thread that calls it.
  __atomic_compare_exchange_n(word, &expected, replacement, false, __ATOMIC_SEQ_CST,
                              __ATOMIC_RELAXED);
  if (is_locked) mprotect(page, 1, PROT_READ);
}

DynamicSection::DynamicSection(const dl_phdr_info& module) : module_(module) {
  for (const Elf64_Phdr& segment : std::span(module.dlpi_phdr, module.dlpi_phnum)) {
    // The loader has made the addresses absolute only if it could write them.
    if (segment.p_type != PT_DYNAMIC || (segment.p_flags & PF_W) == 0) continue;
    first_entry_ = reinterpret_cast<const Elf64_Dyn*>(module.dlpi_addr + segment.p_vaddr);
    for (const Elf64_Dyn* entry = first_entry_; entry->d_tag != DT_NULL; ++entry) {
      const uintptr_t value = entry->d_un.d_ptr;
      if (entry->d_tag < DT_NUM) entries_[entry->d_tag] = value;
      if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = reinterpret_cast<const uint32_t*>(value);
      if (entry->d_tag == DT_RELACOUNT) relative_relocations_ = value;
    }
  }
}

bool DynamicSection::IsDefined(uint32_t symbol, std::string_view name, int type) const {
  const Elf64_Sym& entry = reinterpret_cast<const Elf64_Sym*>(entries_[DT_SYMTAB])[symbol];
  return entry.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(entry.st_info) == type &&
         reinterpret_cast<const char*>(entries_[DT_STRTAB] + entry.st_name) == name;
}

uint32_t DynamicSection::FindSymbol(std::string_view name, int type) const {
  if (gnu_hash_ == nullptr) {
    const auto* const old_table = reinterpret_cast<const uint32_t*>(entries_[DT_HASH]);
    for (uint32_t symbol = 1; old_table != nullptr && symbol < old_table[1]; ++symbol) {
      if (IsDefined(symbol, name, type)) return symbol;
    }
    return 0;
  }
  const uint32_t bucket_count = gnu_hash_[0], first_symbol = gnu_hash_[1];
  const uint32_t* const buckets = gnu_hash_ + 4 + 2 * size_t{gnu_hash_[2]};
  uint32_t hash = 5381;
  for (const unsigned char letter : name) hash = hash * 33 + letter;
  for (uint32_t symbol = bucket_count != 0 ? buckets[hash % bucket_count] : 0; symbol != 0;
       ++symbol) {
    if (IsDefined(symbol, name, type)) return symbol;
    if ((buckets[bucket_count + symbol - first_symbol] & 1) != 0) break;  // The end of its chain.
  }
  return 0;
}

void* DynamicSection::FindFunction(std::string_view name) const {
  return AddressOf(FindSymbol(name, STT_FUNC));
}

void* DynamicSection::FindVariable(std::string_view name) const {
  return AddressOf(FindSymbol(name, STT_OBJECT));
}

void* DynamicSection::AddressOf(uint32_t symbol) const {
  if (symbol == 0) return nullptr;
  const Elf64_Sym& entry = reinterpret_cast<const Elf64_Sym*>(entries_[DT_SYMTAB])[symbol];
  return reinterpret_cast<void*>(module_.dlpi_addr + entry.st_value);
}

bool DynamicSection::Needs(std::string_view library) const {
  for (const Elf64_Dyn* entry = first_entry_; entry != nullptr && entry->d_tag != DT_NULL;
       ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    if (reinterpret_cast<const char*>(entries_[DT_STRTAB] + entry->d_un.d_val) == library)
      return true;
  }
  return false;
}

void DynamicSection::ForEachImport(
    const std::function<void(std::string_view name, Import import)>& visit) const {
  uintptr_t protected_from = 0, protected_to = 0;
  for (const Elf64_Phdr& segment : std::span(module_.dlpi_phdr, module_.dlpi_phnum)) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    protected_from = module_.dlpi_addr + segment.p_vaddr;
    protected_to = PageOf(protected_from + segment.p_memsz);
  }
  const auto table = [&](int start, int size) {
    return std::span(reinterpret_cast<const Elf64_Rela*>(entries_[start]),
                     entries_[size] / sizeof(Elf64_Rela));
  };
  const auto* const symbols = reinterpret_cast<const Elf64_Sym*>(entries_[DT_SYMTAB]);
  const auto at_load = table(DT_RELA, DT_RELASZ);
  // The relative ones come first, and are most of a large library's.
  for (const auto relocations :
       {table(DT_JMPREL, DT_PLTRELSZ),
        at_load.subspan(std::min(relative_relocations_, at_load.size()))}) {
    for (const Elf64_Rela& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      const uintptr_t word = module_.dlpi_addr + relocation.r_offset;
      // With `-z mark-plt` the addend of a lazy slot only tells where its PLT entry is.
      if ((type != kLazySlot && type != kSlot && type != kPointer) ||
          (relocation.r_addend != 0 && type != kLazySlot) || word % sizeof word != 0) {
        continue;
      }
      const uintptr_t name = entries_[DT_STRTAB] + symbols[ELF64_R_SYM(relocation.r_info)].st_name;
      visit(reinterpret_cast<const char*>(name), {reinterpret_cast<void**>(word), type == kLazySlot,
                                                  word >= protected_from && word < protected_to});
    }
  }
}

}  // namespace tailfin::agent
