// The ways to start another program (see next_environment.hpp), and to end this one at once.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "agent/hooks/next_environment.hpp"
#include "agent/levels/last_cpu_time.hpp"
#include "agent/levels/level.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/reserved_signal.hpp"

namespace tailfin::agent {
namespace {

using Strings = char* const*;
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                  Strings, Strings);

constinit NextFunction<int(const char*, Strings, Strings)> next_execve{"execve"},
    next_execvpe{"execvpe"};
constinit NextFunction<int(const char*, Strings)> next_execv{"execv"}, next_execvp{"execvp"};
constinit NextFunction<int(int, Strings, Strings)> next_fexecve{"fexecve"};
constinit NextFunction<int(int, const char*, Strings, Strings, int)> next_execveat{"execveat"};
constinit NextFunction<Spawn> next_posix_spawn{"posix_spawn"}, next_posix_spawnp{"posix_spawnp"};
constinit NextFunction<void(int)> next_posix_exit{"_exit"}, next_c_exit{"_Exit"};
constinit NextFunction<int(const char*)> next_system{"system"};
constinit NextFunction<FILE*(const char*, const char*)> next_popen{"popen"};
// A list of arguments cannot be passed on, so these go to the forms that take an array.
constinit NextSymbol next_execl{"execl"}, next_execlp{"execlp"}, next_execle{"execle"};

template <class Start>
int WithNextEnvironment(NextProgram program, Strings environment, const Start& start) {
  const EnvironmentEdit edit(program, environment);
  if (!edit.is_needed()) return start(environment);
  size_t count = 0;
  while (environment[count++] != nullptr) {
  }
  auto** const edited = static_cast<char**>(alloca(count * sizeof(char*)));
  std::copy_n(environment, count, edited);
  edited[edit.index()] = edit.Write(static_cast<char*>(alloca(edit.size())));
  return start(edited);
}

template <class Exec>
int Execute(NextProgram program, Strings environment, const Exec& exec) {
  const IgnoredAcrossExec ignored;
  const HandOverAtExec hand_over;
  return WithNextEnvironment(program, environment, exec);
}

// libc reads `environ` itself for a shell, while other threads may do so too. So the change lasts.
void EditOwnEnvironment() {
  const EnvironmentEdit edit({"/bin/sh"}, environ);
  if (edit.is_needed()) environ[edit.index()] = edit.Write(new char[edit.size()]);
}

// Gives `exec` the arguments up to the null, and the list with what follows that.
template <class Exec>
int WithArguments(const char* first, va_list rest, const Exec& exec) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* argument = first; argument != nullptr; ++count)
    argument = va_arg(counted, const char*);
  va_end(counted);
  auto** const arguments = static_cast<const char**>(alloca(count * sizeof(char*)));
  arguments[0] = first;
  for (size_t index = 1; index < count; ++index) arguments[index] = va_arg(rest, const char*);
  return exec(const_cast<Strings>(arguments), rest);
}

}  // namespace

extern "C" void tailfin_posix_exit(int status) {
  NoteImmediateExit();
  next_posix_exit(status);
}
TAILFIN_HOOK_AS("_exit", posix_exit, kAlways);

extern "C" void tailfin_c_exit(int status) {
  NoteImmediateExit();
  next_c_exit(status);
}
TAILFIN_HOOK_AS("_Exit", c_exit, kAlways);

extern "C" int tailfin_execve(const char* path, Strings arguments, Strings environment) {
  return Execute({path}, environment,
                 [&](Strings next) { return next_execve(path, arguments, next); });
}
TAILFIN_HOOK(execve, kOnlyExported);

extern "C" int tailfin_execvpe(const char* name, Strings arguments, Strings environment) {
  return Execute({name, true}, environment,
                 [&](Strings next) { return next_execvpe(name, arguments, next); });
}
TAILFIN_HOOK(execvpe, kOnlyExported);

extern "C" int tailfin_fexecve(int file, Strings arguments, Strings environment) {
  return Execute({}, environment,
                 [&](Strings next) { return next_fexecve(file, arguments, next); });
}
TAILFIN_HOOK(fexecve, kOnlyExported);

extern "C" int tailfin_execveat(int folder, const char* path, Strings arguments,
                                Strings environment, int flags) {
  return Execute({folder == AT_FDCWD ? path : nullptr}, environment,
                 [&](Strings next) { return next_execveat(folder, path, arguments, next, flags); });
}
TAILFIN_HOOK(execveat, kOnlyExported);

extern "C" int tailfin_execv(const char* path, Strings arguments) {
  return Execute({path}, environ, [&](Strings next) {
    return next == environ ? next_execv(path, arguments) : next_execve(path, arguments, next);
  });
}
TAILFIN_HOOK(execv, kOnlyExported);

extern "C" int tailfin_execvp(const char* name, Strings arguments) {
  return Execute({name, true}, environ, [&](Strings next) {
    return next == environ ? next_execvp(name, arguments) : next_execvpe(name, arguments, next);
  });
}
TAILFIN_HOOK(execvp, kOnlyExported);

extern "C" int tailfin_execl(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Strings arguments, va_list /*after*/) {
    return tailfin_execv(path, arguments);
  });
  va_end(rest);
  return result;
}
TAILFIN_HOOK(execl, kOnlyExported);

extern "C" int tailfin_execlp(const char* name, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Strings arguments, va_list /*after*/) {
    return tailfin_execvp(name, arguments);
  });
  va_end(rest);
  return result;
}
TAILFIN_HOOK(execlp, kOnlyExported);

extern "C" int tailfin_execle(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = WithArguments(first, rest, [&](Strings arguments, va_list after) {
    return tailfin_execve(path, arguments, va_arg(after, Strings));
  });
  va_end(rest);
  return result;
}
TAILFIN_HOOK(execle, kOnlyExported);

extern "C" int tailfin_posix_spawn(pid_t* child, const char* path,
                                   const posix_spawn_file_actions_t* actions,
                                   const posix_spawnattr_t* attributes, Strings arguments,
                                   Strings environment) {
  return WithNextEnvironment({path}, environment, [&](Strings next) {
    return next_posix_spawn(child, path, actions, attributes, arguments, next);
  });
}
TAILFIN_HOOK(posix_spawn, kOnlyExported);

extern "C" int tailfin_posix_spawnp(pid_t* child, const char* name,
                                    const posix_spawn_file_actions_t* actions,
                                    const posix_spawnattr_t* attributes, Strings arguments,
                                    Strings environment) {
  return WithNextEnvironment({name, true}, environment, [&](Strings next) {
    return next_posix_spawnp(child, name, actions, attributes, arguments, next);
  });
}
TAILFIN_HOOK(posix_spawnp, kOnlyExported);

extern "C" int tailfin_system(const char* command) {
  EditOwnEnvironment();
  return next_system(command);
}
TAILFIN_HOOK(system, kOnlyExported);

extern "C" FILE* tailfin_popen(const char* command, const char* mode) {
  EditOwnEnvironment();
  return next_popen(command, mode);
}
TAILFIN_HOOK(popen, kOnlyExported);

}  // namespace tailfin::agent
