#include "daemon/ingest/native_frames.hpp"

namespace tailfin::daemon {

void AppendNativeFrames(const symbols::NativeStack& native, OpenChunk& chunk, model::Stack& stack) {
  const symbols::Module* module = nullptr;
  model::Id module_id = model::kNone;
  for (const symbols::NativeFrame& frame : native.frames) {
    if (std::exchange(module, frame.module.get()) != frame.module.get()) {
      module_id = module != nullptr ? chunk.AddNativeModule({0, module->path(), module->build_id()})
                                    : model::kNone;
      if (module != nullptr) chunk.opened_modules().try_emplace(module_id, frame.module);
    }
    stack.frames.push_back(chunk.AddFrame(
        {.kind = model::FrameKind::kNative, .native_module = module_id, .address = frame.address}));
  }
}

}  // namespace tailfin::daemon
