// Makes a method count through java/TailfinProfile.java.
//
// At its entry and at the head of each loop, a method asks for a weight and keeps it in a new
// local. With 0 it runs a plain copy of its code (twin_code.hpp). A method that can have no second
// copy, or would grow too large with one, has a single copy whose probes test the weight.
#pragma once

#include "agent/jvm/features/profile/cell_table.hpp"
#include "agent/jvm/instrument/classfile/class_file.hpp"

namespace tailfin::jvm {

// By default, HotSpot compiles no method that is larger.
inline constexpr uint32_t kHugeMethod = 8000;

// Of the body of a Code attribute.
uint32_t BytecodeSize(std::string_view code);

classfile::Problem AddProfileProbes(classfile::ClassFile& file, classfile::Method& method,
                                    CellTable& cells);

}  // namespace tailfin::jvm
