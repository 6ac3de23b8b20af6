// Hooks stand in front of the functions of libc with which a host could see the agent, or come to
// harm by it. Each lets the agent step back first, and then makes the call.
//
// Where the library comes before libc, it exports them under libc's names. After an attach it
// changes the imports of each module instead. Only an inline system call gets past both.
#pragma once

namespace tailfin::agent {

// For a library that does not come before libc. One thread at a time calls it.
void HookImports(bool is_on);

}  // namespace tailfin::agent
