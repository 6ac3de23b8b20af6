#include "agent/jvm/instrument/classfile/opcodes.hpp"

#include <string_view>

namespace tailfin::classfile {
namespace {

// Three digits for each opcode: size, pops, pushes.
constexpr std::string_view kShapes =
    "100 101 101 101 101 101 101 101 101 102 102 101 101 101 102 102 "  // nop, constants
    "201 301 201 301 302 "                                              // bipush to ldc2_w
    "201 202 201 202 201 "                                              // loads
    "101 101 101 101 102 102 102 102 101 101 101 101 102 102 102 102 101 101 101 101 "
    "121 122 121 122 121 121 121 121 "  // array loads
    "210 220 210 220 210 "              // stores
    "110 110 110 110 120 120 120 120 110 110 110 110 120 120 120 120 110 110 110 110 "
    "130 140 130 140 130 130 130 130 "      // array stores
    "110 120 112 123 134 124 135 146 122 "  // pop to swap
    "121 142 121 142 121 142 121 142 121 142 121 142 121 142 121 142 121 142 121 142 "
    "111 122 111 122 "                                              // negations
    "121 132 121 132 121 132 121 142 121 142 121 142 300 "          // shifts, logic, iinc
    "112 111 112 121 121 122 111 112 112 121 122 121 111 111 111 "  // conversions
    "141 121 121 141 141 "                                          // comparisons
    "310 310 310 310 310 310 320 320 320 320 320 320 320 320 "      // conditional jumps
    "300 301 200 010 010 "                                          // goto to lookupswitch
    "110 120 110 120 110 100 "                                      // returns
    "300 300 300 300 300 300 300 500 500 "                          // fields and calls
    "301 211 311 111 110 311 311 110 110 "                          // new to monitorexit
    "000 401 310 310 500 501 ";                                     // wide to jsr_w
static_assert(kShapes.size() == 4 * (kJsrW + 1));

}  // namespace

OpcodeShape ShapeOf(Opcode opcode) {
  const std::string_view digits = kShapes.substr(4 * opcode);
  return {digits[0] - '0', digits[1] - '0', digits[2] - '0'};
}

}  // namespace tailfin::classfile
