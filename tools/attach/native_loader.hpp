// Loads the agent into a running native process, with ptrace.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "tools/attach/errors.hpp"

namespace tailfin::attach {

// Why the process cannot have the agent, as "it is a Go program"; nothing if it can. Nothing is
// injected, though a thread may be stopped for a moment. Throws if the process is gone, and
// PtraceDenied if this user may not inspect it.
std::optional<std::string> WhyNotLoadable(pid_t pid, const std::string& library_path);

// Borrows one thread at a safe point to load the library and to call tailfin_attach(options). An
// agent that is there already is used instead. Throws if that fails or the process is stopped.
// Whatever happens, also to the caller, the process goes on as it was. `path_there` is the
// library's path for the process, if that differs from ours. The error is a PtraceDenied if this
// user may not trace the process, and a NoSafePoint if loading would be a risk to it.
void LoadIntoNative(pid_t pid, const std::string& library_path, const std::string& options,
                    const std::string& path_there = "");

// Has a thread at a safe point call tailfin_leave of the agent that is in the process. It gives up
// after about a second. True if that function has returned 0.
bool CallLeave(pid_t pid) noexcept;

}  // namespace tailfin::attach
