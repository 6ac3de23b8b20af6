// Classes, methods, frames and stacks are nearly all of a profile. A checkpoint with many of them
// stores each of their fields as a list, which compresses to little more than half of what their
// messages do. No list depends on an earlier block, so the loss of one harms no other.
#pragma once

#include <string>
#include <string_view>

namespace tailfin::recording {
class Checkpoint;
}

namespace tailfin::tfin {

class BoundedParser;

// Appends the checkpoint, compressed. It may be left without those four tables.
void EncodeCheckpoint(recording::Checkpoint& checkpoint, std::string& out);

// Takes what has been decompressed. Throws Malformed; the ids are not yet checked.
const recording::Checkpoint& DecodeCheckpoint(std::string_view bytes, BoundedParser& parser);

}  // namespace tailfin::tfin
