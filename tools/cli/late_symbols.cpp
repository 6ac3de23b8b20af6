#include "tools/cli/late_symbols.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

namespace fs = std::filesystem;

bool IsAddress(const std::string& source) {
  const std::string word = Lowercase(source);
  return word.starts_with("http://") || word.starts_with("https://") || word.starts_with("file://");
}

// A build id comes from the recording, and goes into a path or an address.
bool IsBuildId(const std::string& id) {
  return id.size() > 2 && id.size() <= 128 && id.size() % 2 == 0 &&
         id.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool IsNameless(const std::string& function) { return function.find("+0x") != std::string::npos; }

// The library brings libcurl with it, which would slow the start of every command.
template <class Function>
Function* DebuginfodFunction(const char* name) {
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr)
    throw Error("--symbols needs libdebuginfod for a URL; install the package libdebuginfod1");
  return reinterpret_cast<Function*>(function);
}

}  // namespace

std::string CheckSymbolSource(const std::string& typed) {
  std::string source(Trim(typed));
  if (IsAddress(source) && source.find(' ') == std::string::npos) return source;
  if (std::error_code absent; fs::exists(source, absent)) return fs::absolute(source);
  throw Error(
      "give a folder that has debug files, or the http:// or https:// address of a debuginfod "
      "server");
}

LateSymbols::LateSymbols(const std::vector<std::string>& sources) {
  for (const std::string& source : sources) {
    IsAddress(source) ? static_cast<void>(servers_ += source + ' ') : folders_.push_back(source);
  }
}

std::optional<std::string> LateSymbols::FindInFolders(const std::string& build_id) {
  std::error_code unreadable;
  for (const std::string& folder : folders_) {
    std::string path =
        fmt::format("{}/.build-id/{}/{}.debug", folder, build_id.substr(0, 2), build_id.substr(2));
    if (fs::is_regular_file(path, unreadable)) return path;
  }
  if (!index_) {
    index_.emplace();
    // A stripped copy has the same build id as the file that has the names.
    const auto add = [&](const fs::path& path) {
      const auto file =
          fs::is_regular_file(path, unreadable)
              ? symbols::ElfFile::OpenAnyClass(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)))
              : nullptr;
      const int rank = !file                              ? 0
                       : file->FindSection(".debug_info") ? 2
                       : file->FindSection(".symtab")     ? 1
                                                          : 0;
      if (rank == 0) return;
      auto& best = (*index_)[file->BuildId()];
      if (rank > best.first) best = {rank, path};
    };
    for (const std::string& folder : folders_) {
      add(folder);
      for (fs::recursive_directory_iterator
               entry(folder, fs::directory_options::skip_permission_denied, unreadable),
           end;
           entry != end; entry.increment(unreadable)) {
        add(entry->path());
      }
    }
  }
  const auto found = index_->find(build_id);
  return found != index_->end() ? std::optional(found->second.second) : std::nullopt;
}

std::optional<std::string> LateSymbols::Fetch(const std::string& build_id) {
  if (servers_.empty()) return std::nullopt;
  // The library takes its servers only from there, and must ask none that the shell has named.
  setenv("DEBUGINFOD_URLS", servers_.c_str(), 1);
  void* const client = DebuginfodFunction<void*()>("debuginfod_begin")();
  if (client == nullptr) throw Error("libdebuginfod does not start");
  char* path = nullptr;
  const int result = DebuginfodFunction<int(void*, const char*, int, char**)>(
      "debuginfod_find_debuginfo")(client, build_id.c_str(), 0, &path);
  DebuginfodFunction<void(void*)>("debuginfod_end")(client);
  if (result == -ENOENT) return std::nullopt;
  if (result < 0)
    throw SystemError("--symbols: cannot fetch from " + std::string(Trim(servers_)), -result);
  const Descriptor file(result);
  const std::unique_ptr<char, decltype(&free)> owned(path, &free);
  return path;
}

const symbols::Module* LateSymbols::Find(const model::NativeModule& module) {
  const auto [entry, is_new] = modules_.try_emplace(module.build_id);
  if (!is_new || !IsBuildId(module.build_id)) return entry->second.get();
  std::optional<std::string> path = FindInFolders(module.build_id);
  if (!path) path = Fetch(module.build_id);
  auto file =
      path ? symbols::ElfFile::OpenAnyClass(Descriptor(open(path->c_str(), O_RDONLY | O_CLOEXEC)))
           : nullptr;
  if (!file || file->BuildId() != module.build_id) return nullptr;
  entry->second =
      std::make_unique<symbols::Module>(std::move(file), symbols::TargetFiles(getpid()), *path);
  return entry->second.get();
}

void LateSymbols::NoteNameless(const model::NativeModule& module) {
  const std::string name = Printable(module.path.substr(module.path.rfind('/') + 1));
  missing_.try_emplace(module.build_id.empty()
                           ? name + " (no build id; a .tfin file keeps those)"
                           : fmt::format("{} ({})", name, Printable(module.build_id)));
}

void LateSymbols::TellOfMissing() {
  constexpr size_t kMostShown = 5;
  std::vector<std::string> names;
  for (auto& [name, is_told] : missing_) {
    if (!std::exchange(is_told, true)) names.push_back(name);
  }
  if (names.empty()) return;
  const size_t more = names.size() - std::min(names.size(), kMostShown);
  names.resize(names.size() - more);
  Tell(fmt::format("--symbols has no debug file for {}{}", fmt::join(names, ", "),
                   more != 0 ? fmt::format(" and {} more", more) : ""));
}

// Only modules that were named without debug data are named again. In the others an address may
// have several frames already, for the calls that were inlined there.
void LateNamer::BeginChunk(const model::Chunk& chunk) {
  chunk_ = chunk;
  model::Constants& constants = chunk_.constants;
  const model::Id count = constants.frames.count();
  std::set<model::Id> have_lines;
  for (model::Id id = 1; id <= count; ++id) {
    if (constants.frames[id].line > 0) have_lines.insert(constants.frames[id].native_module);
  }
  std::map<std::pair<model::Id, std::string>, model::Id> methods;
  for (model::Id id = 1; id <= count; ++id) {
    model::Frame frame = constants.frames[id];
    const model::Method& method = constants.methods[frame.method];
    const model::Id module =
        frame.native_module != model::kNone ? frame.native_module : method.native_module;
    if (module == model::kNone || have_lines.contains(module) ||
        constants.native_modules[module].path.starts_with('['))
      continue;
    const symbols::Module* const found = symbols_.Find(constants.native_modules[module]);
    if (found == nullptr && IsNameless(method.name))
      symbols_.NoteNameless(constants.native_modules[module]);
    if (found == nullptr) continue;
    const std::vector<symbols::SourceFrame> names = found->Resolve(frame.address);
    if (IsNameless(names.back().function)) continue;
    model::Symbol symbol{id};
    for (const symbols::SourceFrame& name : names) {
      model::Id& named = methods[{module, name.function}];
      if (named == model::kNone) {
        named = constants.methods.Add(
            {.name = name.function, .native_module = module, .source_file = name.file});
      }
      frame.method = named;
      frame.line = name.line;
      symbol.frames.push_back(constants.frames.Add(frame));
    }
    constants.symbols.Add(std::move(symbol));
  }
  constants.ApplySymbols();
  next_.BeginChunk(chunk_);
}

}  // namespace tailfin::cli
