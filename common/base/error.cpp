#include "common/base/error.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace tailfin {
namespace {

std::string_view NextStep(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      return "; check the path";
    case EACCES:
    case EPERM:
      return "; check its owner and permissions";
    case EISDIR:
      return "; name a file";
    case EROFS:
      return "; choose a writable file system";
    case ENOSPC:
    case EDQUOT:
      return "; free some space or choose another file system";
    case EMFILE:
      return "; raise the limit with `ulimit -n`";
    default:
      return "";
  }
}

}  // namespace

SystemError::SystemError(std::string_view action, int code)
    : Error(fmt::format("{}: {}{}", action, std::generic_category().message(code), NextStep(code))),
      code_(code) {}

}  // namespace tailfin
