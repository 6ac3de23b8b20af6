// Takes the place of this folder in a build for a sanitizer.
#include "agent/hooks/hooks.hpp"

namespace tailfin::agent {

void HookImports(bool /*is_on*/) {}

}  // namespace tailfin::agent
