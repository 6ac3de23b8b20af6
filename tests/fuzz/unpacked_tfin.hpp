// Checksums and compression would stop nearly every mutation of a .tfin at the door, so the fuzzer
// also mutates a form that has neither: parts, each a letter, a 16-bit size and that many bytes.
//
//   H  a chunk's header     I  its index     X  bytes between records
//   S  a block's summary    C  its checkpoint    E  its events, which end the block
//   W  the bits behind its events            V  the format version from here on, as its size
#pragma once

#include <string>
#include <string_view>

namespace tailfin::testing {

std::string PackTfin(std::string_view parts);

}  // namespace tailfin::testing
