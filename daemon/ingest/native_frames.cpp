#include "daemon/ingest/native_frames.hpp"

namespace tailfin::daemon {
namespace {

// A module without a build id needs one to stay apart from others that have had its path. The
// agent's ids are small.
uint64_t TraceIdOf(const symbols::Module& module) {
  if (!module.build_id().empty()) return 0;
  const symbols::FileVersion& file = module.version();
  const uint64_t hash = file.inode * 0x9e3779b97f4a7c15 + (file.device << 40) + file.changed_at;
  return hash % (uint64_t{1} << 62) | uint64_t{1} << 62;
}

}  // namespace

void AppendNativeFrames(const symbols::NativeStack& native, OpenChunk& chunk, model::Stack& stack) {
  const symbols::Module* module = nullptr;
  model::Id module_id = model::kNone;
  for (const symbols::NativeFrame& frame : native.frames) {
    if (frame.source) {
      stack.frames.push_back(chunk.AddSourceFrame(*frame.source));
      continue;
    }
    if (std::exchange(module, frame.module.get()) != frame.module.get()) {
      module_id =
          module != nullptr
              ? chunk.AddNativeModule({TraceIdOf(*module), module->path(), module->build_id()})
              : model::kNone;
      if (module != nullptr) chunk.opened_modules().try_emplace(module_id, frame.module);
    }
    stack.frames.push_back(chunk.AddFrame(
        {.kind = model::FrameKind::kNative, .native_module = module_id, .address = frame.address}));
  }
}

}  // namespace tailfin::daemon
