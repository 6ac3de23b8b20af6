// The JVM's instructions. Only those that need a name here have one.
#pragma once

#include <cstdint>

namespace tailfin::classfile {

enum Opcode : uint8_t {
  kNop = 0,
  kAconstNull = 1,
  kIconst0 = 3,
  kLconst0 = 9,
  kBipush = 16,
  kSipush = 17,
  kLdcW = 19,
  kIload = 21,
  kAload = 25,
  kIload0 = 26,
  kAload0 = 42,
  kAload3 = 45,
  kIstore = 54,
  kAstore = 58,
  kIstore0 = 59,
  kAstore3 = 78,
  kPop = 87,
  kDup = 89,
  kDup2 = 92,
  kSwap = 95,
  kIinc = 132,
  kIfeq = 153,
  kIfne = 154,
  kIfAcmpeq = 165,
  kGoto = 167,
  kJsr = 168,
  kRet = 169,
  kTableSwitch = 170,
  kLookupSwitch = 171,
  kIreturn = 172,
  kReturn = 177,
  kGetStatic = 178,
  kGetField = 180,
  kPutField = 181,
  kInvokeVirtual = 182,
  kInvokeSpecial = 183,
  kInvokeStatic = 184,
  kInvokeInterface = 185,
  kInvokeDynamic = 186,
  kAthrow = 191,
  kCheckCast = 192,
  kInstanceOf = 193,
  kMonitorEnter = 194,
  kWide = 196,
  kMultiANewArray = 197,
  kIfNull = 198,
  kIfNonNull = 199,
  kGotoW = 200,
  kJsrW = 201,
};

struct OpcodeShape {
  int size;  // With the operands; 0 if that varies.
  // Slots of the operand stack; 0 where they depend on an operand.
  int pops;
  int pushes;
};

// Up to kJsrW.
OpcodeShape ShapeOf(Opcode opcode);

inline bool IsReturn(Opcode opcode) { return opcode >= kIreturn && opcode <= kReturn; }
inline bool IsSwitch(Opcode opcode) { return opcode == kTableSwitch || opcode == kLookupSwitch; }
inline bool IsWideJump(Opcode opcode) { return opcode == kGotoW || opcode == kJsrW; }
inline bool IsShortJump(Opcode opcode) {
  return (opcode >= kIfeq && opcode <= kJsr) || opcode == kIfNull || opcode == kIfNonNull;
}
inline bool FallsThrough(Opcode opcode) {
  return opcode != kGoto && opcode != kGotoW && opcode != kRet && opcode != kAthrow &&
         !IsSwitch(opcode) && !IsReturn(opcode);
}

}  // namespace tailfin::classfile
