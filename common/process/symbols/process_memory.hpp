// Another process's memory, read without stopping it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "common/process/symbols/target_files.hpp"

namespace tailfin::symbols {

struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  bool is_executable = false;
  bool is_deleted = false;
  std::string path;  // Empty for anonymous memory; "[vdso]" and the like for the kernel's.

  bool Contains(uint64_t address) const { return address >= begin && address < end; }
  bool IsModuleCode() const { return is_executable && (inode != 0 || path == "[vdso]"); }
  bool operator==(const Mapping&) const = default;
};

// In order of address; empty if the process has ended or may not be read.
std::vector<Mapping> ReadMappings(pid_t pid);
// Also empty if its owner could not have read them.
std::vector<Mapping> ReadMappings(const TargetFiles& files);

// Fewer than `size` bytes if the rest cannot be read.
std::string ReadProcessMemory(pid_t pid, uint64_t address, size_t size);

}  // namespace tailfin::symbols
