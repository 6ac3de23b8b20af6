// Finds out where in a constructor `this` becomes usable.
#pragma once

#include <vector>

#include "agent/jvm/instrument/classfile/code.hpp"

namespace tailfin::classfile {

enum class Phase : uint8_t {
  kBody,        // `this` is initialized.
  kPrologue,    // It is not yet.
  kDelegation,  // The call of super(...) or this(...). The verifier lets no handler cover it.
};

// Gives a phase for each instruction. In other methods, and in Object's constructor, all are kBody.
Problem FindPhases(const ConstantPool& pool, const Code& code, std::vector<Phase>& phases);

}  // namespace tailfin::classfile
