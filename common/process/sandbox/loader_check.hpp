// Whether a program's loader is a glibc too old for the agent. Such a loader refuses to start the
// program if the library is preloaded. Programs from Nix, Homebrew or a vendor bring their own.
//
// Nothing here allocates, since the caller may be a vfork child.
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace tailfin::sandbox {

// The newest version of glibc's symbols that the agent needs. A loader that has it names it early
// in its file.
inline constexpr std::string_view kNeededGlibc = "GLIBC_2.35";
// The portable agent needs 2.17, of which a loader has no sign. It has this option from 2.16 on.
inline constexpr std::string_view kMarkOf216 = "--inhibit-cache";
#ifdef TAILFIN_PORTABLE
inline constexpr bool kIsPortable = true;
#else
inline constexpr bool kIsPortable = false;
#endif

namespace detail {

using FileHead = std::array<char, 1024>;

// Zeros follow what it has read. Opening anything but a regular file could wait, or have effects.
inline std::string_view ReadPart(const char* path, off_t offset, FileHead& buffer) {
  struct stat status {};
  const bool is_regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
  const int file = is_regular ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
  if (file < 0) return {};
  const ssize_t size = std::max<ssize_t>(pread(file, buffer.data(), buffer.size() - 1, offset), 0);
  close(file);
  std::fill(buffer.begin() + size, buffer.end(), '\0');
  return {buffer.data(), static_cast<size_t>(size)};
}

// A loader's texts follow its code, so this reads from the end.
inline bool HasText(const char* path, std::string_view text) {
  constexpr off_t kStep = sizeof(FileHead) - 32, kLargestLoader = 4 << 20;
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return false;
  FileHead buffer;
  bool has_it = false;
  for (off_t at = std::min(lseek(file, 0, SEEK_END), kLargestLoader); at > 0 && !has_it;) {
    at = std::max<off_t>(at - kStep, 0);
    const ssize_t size = std::max<ssize_t>(pread(file, buffer.data(), buffer.size(), at), 0);
    has_it = std::string_view(buffer.data(), size).find(text) != std::string_view::npos;
  }
  close(file);
  return has_it;
}

inline bool IsOldGlibcLoader(const char* path) {
  if (strstr(path, "ld-musl") != nullptr) return false;
  constexpr off_t kStep = sizeof(FileHead) - 32, kFirstNames = 2 * kStep, kLastNames = 16 << 10;
  FileHead buffer;
  for (off_t step = 0; step < kLastNames; step += kStep) {
    // Where the names usually are comes first.
    const std::string_view part =
        ReadPart(path, (step + kFirstNames) % (kLastNames / kStep * kStep), buffer);
    if (part.empty() || part.find(kNeededGlibc) != std::string_view::npos) return false;
  }
  return !kIsPortable || !HasText(path, kMarkOf216);
}

inline bool HasOldLoader(const char* path, bool may_be_script) {
  FileHead buffer;
  const std::string_view head = ReadPart(path, 0, buffer);
  if (may_be_script && head.starts_with("#!")) {
    char* const interpreter = &buffer[2] + strspn(&buffer[2], " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return HasOldLoader(interpreter, false);
  }
  Elf64_Ehdr header{};
  head.copy(reinterpret_cast<char*>(&header), sizeof header);
  if (!head.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) return false;
  for (size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    const size_t at = std::min<size_t>(header.e_phoff + index * sizeof segment, head.size());
    head.copy(reinterpret_cast<char*>(&segment), sizeof segment, at);
    if (segment.p_type != PT_INTERP) continue;
    const bool is_at_hand =
        segment.p_offset < head.size() && segment.p_filesz <= head.size() - segment.p_offset;
    if (is_at_hand) return IsOldGlibcLoader(&buffer[segment.p_offset]);
    return !ReadPart(path, static_cast<off_t>(segment.p_offset), buffer).empty() &&
           IsOldGlibcLoader(buffer.data());
  }
  // A bundle may run its loader itself, with the program as an argument.
  const std::string_view name =
      std::string_view(path).substr(std::string_view(path).rfind('/') + 1);
  return (name.starts_with("ld-") || name == "ld.so") && IsOldGlibcLoader(path);
}

}  // namespace detail

// With `searches`, a name that has no slash is looked for in PATH, as execvp does.
inline bool HasOldLoader(const char* program, bool searches) {
  if (!searches || strchr(program, '/') != nullptr) return detail::HasOldLoader(program, true);
  const char* const variable = getenv("PATH");
  const std::string_view name = program;
  for (std::string_view rest = variable != nullptr ? variable : "/bin:/usr/bin"; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    detail::FileHead path{};
    if (folder.size() + name.size() + 2 > path.size()) continue;
    size_t size = folder.copy(path.data(), folder.size());
    if (size != 0) path[size++] = '/';
    name.copy(&path[size], name.size());
    if (access(path.data(), X_OK) == 0) return detail::HasOldLoader(path.data(), true);
  }
  return false;
}

}  // namespace tailfin::sandbox
