// Where in a function a jump can go, and how to carry on from there. This depends on the processor.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/wire/patch_plan.hpp"

namespace tailfin::patching {

struct FunctionCode {
  uint64_t address = 0;
  std::string_view body;
  std::string_view gap = {};  // What follows it and belongs to no function.
};

struct Placement {
  std::string refusal;  // Why there is no place.
  std::string head = {};
  std::vector<wire::PatchPlace> places = {};
  // Where it jumps to other functions: their addresses, or those of the pointers to them.
  std::vector<uint64_t> exits = {};
};

Placement FindPlaces(const FunctionCode& code);

// Removes the places that `part`, a piece of the function that lies elsewhere, can reach by jumping
// back: a stub would take that for a new call.
void HeedColdPart(const FunctionCode& part, uint64_t function, Placement& placement);

// The address of the pointer through which the stub at `address`, such as a PLT entry, jumps.
std::optional<uint64_t> PointerOfStub(uint64_t address, std::string_view bytes);

}  // namespace tailfin::patching
