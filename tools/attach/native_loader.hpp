// Loads the agent into a running native process, with ptrace.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace tailfin::attach {

// Why the process cannot have the agent, as "it is a Go program"; nothing if it can. Nothing is
// injected. Throws if the process is gone or this user may not inspect it.
std::optional<std::string> WhyNotLoadable(pid_t pid, const std::string& library_path);

// Borrows one thread at a safe point to load the library and to call tailfin_attach(options). An
// agent that is there already is used instead. Throws if that fails or the process is stopped.
// Whatever happens, also to the caller, the process goes on as it was. `path_there` is the
// library's path for the process, if that differs from ours.
void LoadIntoNative(pid_t pid, const std::string& library_path, const std::string& options,
                    const std::string& path_there = "");

}  // namespace tailfin::attach
