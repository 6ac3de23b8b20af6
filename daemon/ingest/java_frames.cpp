#include "daemon/ingest/java_frames.hpp"

namespace tailfin::daemon {

void AppendJavaFrames(const hotspot::JavaStack& java, OpenChunk& chunk, model::Stack& stack) {
  static_assert(static_cast<int>(hotspot::FrameKind::kNative) ==
                static_cast<int>(model::FrameKind::kNative));
  for (const hotspot::JavaFrame& frame : java.frames) {
    const hotspot::JavaMethod& method = *frame.method;
    const model::Id id = chunk.AddJavaMethod(
        {.name = method.holder, .modifiers = method.holder_modifiers, .hidden = method.is_hidden},
        {.name = method.name,
         .descriptor = method.descriptor,
         .modifiers = method.modifiers,
         .hidden = method.is_hidden});
    stack.frames.push_back(chunk.AddFrame(
        {id, frame.line, frame.bytecode_index, static_cast<model::FrameKind>(frame.kind)}));
  }
}

}  // namespace tailfin::daemon
