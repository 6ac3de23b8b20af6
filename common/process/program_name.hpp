// A name by which people know a process. The kernel calls every JVM "java".
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace tailfin {

// A JVM's main class or jar, or an interpreter's script or module, without its folder. Empty for
// any other program, and wherever the word might be an argument, which may be a secret.
std::string FindMainArgument(const std::vector<std::string>& command_line);

// The words of /proc/PID/cmdline, of which it reads 128 KiB.
std::vector<std::string> ReadCommandLine(pid_t pid);

// A server may put the start of its title in the kernel's name for it, as in "gunicorn: maste".
std::string WithoutTitle(const std::string& program);

// `program` is the kernel's name for the process, which is also the result if there is no better.
std::string ReadUsefulName(pid_t pid, const std::string& program);

}  // namespace tailfin
