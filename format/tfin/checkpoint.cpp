#include "format/tfin/checkpoint.hpp"

#include <algorithm>
#include <type_traits>

#include "format/tfin/bounded_parser.hpp"
#include "format/tfin/constant_lists.hpp"
#include "format/tfin/record.hpp"
#include "format/tfin/type_messages.hpp"
#include "proto/recording.pb.h"

namespace tailfin::tfin {
namespace {

using model::Id;

constexpr const char* kLostName = "[lost]";
constexpr size_t kMaxLostConstants = 1 << 20;
// Stacks share their root end in steps of this many frames.
constexpr size_t kSharingStep = 4;

void Save(const model::Thread& thread, recording::Thread& message) {
  message.set_trace_id(thread.trace_id);
  message.set_os_id(thread.os_id);
  message.set_os_name(thread.os_name);
  message.set_java_id(thread.java_id);
  message.set_java_name(thread.java_name);
  message.set_is_virtual(thread.is_virtual);
  message.set_group(thread.group);
}

void Save(const model::ClassLoader& loader, recording::ClassLoader& message) {
  message.set_trace_id(loader.trace_id);
  message.set_name(loader.name);
  message.set_type_name(loader.type_name);
  message.set_type(loader.type);
}

void Save(const model::Module& module, recording::Module& message) {
  message.set_trace_id(module.trace_id);
  message.set_name(module.name);
  message.set_class_loader(module.class_loader);
  message.set_version(module.version);
  message.set_location(module.location);
}

void Save(const model::Package& package, recording::Package& message) {
  message.set_trace_id(package.trace_id);
  message.set_name(package.name);
  message.set_module(package.module);
  message.set_exported(package.exported);
}

void Save(const model::Class& type, recording::Class& message) {
  message.set_trace_id(type.trace_id);
  message.set_name(type.name);
  message.set_class_loader(type.class_loader);
  message.set_package(type.package);
  message.set_modifiers(type.modifiers);
  message.set_hidden(type.hidden);
}

void Save(const model::NativeModule& module, recording::NativeModule& message) {
  message.set_trace_id(module.trace_id);
  message.set_path(module.path);
  message.set_build_id(module.build_id);
}

void Save(const model::Method& method, recording::Method& message) {
  message.set_trace_id(method.trace_id);
  message.set_name(method.name);
  message.set_holder(method.holder);
  message.set_descriptor_text(method.descriptor);
  message.set_modifiers(method.modifiers);
  message.set_hidden(method.hidden);
  message.set_native_module(method.native_module);
  message.set_source_file(method.source_file);
}

void Save(const model::Frame& frame, recording::Frame& message) {
  message.set_method(frame.method);
  message.set_line(frame.line);
  message.set_bci(frame.bci);
  message.set_kind(static_cast<recording::Frame::Kind>(frame.kind));
  message.set_native_module(frame.native_module);
  message.set_address(frame.address);
  message.set_foreign_kind(frame.foreign_kind);
}

void Save(const model::Symbol& symbol, recording::Symbol& message) {
  message.set_frame(symbol.frame);
  message.mutable_frames()->Add(symbol.frames.begin(), symbol.frames.end());
}

void Save(const model::Value& value, recording::Value& message) {
  message.set_declaration(value.declaration);
  message.mutable_cells()->Add(value.cells.begin(), value.cells.end());
  message.mutable_texts()->Add(value.texts.begin(), value.texts.end());
}

}  // namespace

void Save(const model::Process& process, recording::Process& message) {
  message.set_pid(process.pid);
  message.set_name(process.name);
  message.set_host(process.host);
  message.set_stream(process.stream);
  message.set_container(process.container);
  message.set_settings(process.settings);
  message.set_program(process.program);
  message.set_parent(process.parent);
  settings::SaveLabels(process.labels, message);
}

model::Process Load(const recording::Process& message) {
  return {message.pid(),     message.name(),      message.host(),
          message.stream(),  message.container(), message.settings(),
          message.program(), message.parent(),    settings::LoadLabels(message.labels())};
}

std::string CheckpointWriter::Next(const model::Constants& constants) {
  google::protobuf::Arena arena;
  auto& checkpoint = *google::protobuf::Arena::CreateMessage<recording::Checkpoint>(&arena);
  bool gained = false;
  const auto save_new = [&]<class T>(const model::Table<T>& table, auto* messages) {
    Id& written = written_.at(checkpoint.defined_before_size());
    checkpoint.add_defined_before(written);
    gained |= written < table.count();
    while (written < table.count()) {
      if constexpr (std::is_same_v<T, model::Stack>) {
        SaveStack(constants, ++written, *messages->Add());
      } else {
        Save(table[++written], *messages->Add());
      }
    }
  };
  save_new(constants.types, checkpoint.mutable_types());
  save_new(constants.threads, checkpoint.mutable_threads());
  save_new(constants.class_loaders, checkpoint.mutable_class_loaders());
  save_new(constants.modules, checkpoint.mutable_modules());
  save_new(constants.packages, checkpoint.mutable_packages());
  save_new(constants.classes, checkpoint.mutable_classes());
  save_new(constants.native_modules, checkpoint.mutable_native_modules());
  save_new(constants.methods, checkpoint.mutable_methods());
  save_new(constants.frames, checkpoint.mutable_frames());
  save_new(constants.stacks, checkpoint.mutable_stacks());
  save_new(constants.symbols, checkpoint.mutable_symbols());
  save_new(constants.declarations, checkpoint.mutable_declarations());
  save_new(constants.values, checkpoint.mutable_values());
  std::string compressed;
  if (gained) EncodeCheckpoint(checkpoint, compressed);
  return compressed;
}

void CheckpointWriter::SaveStack(const model::Constants& constants, Id id,
                                 recording::Stack& message) {
  const std::vector<Id>& frames = constants.stacks[id].frames;
  stack_frames_ += frames.size();
  Id base = model::kNone;
  uint64_t hash = 0;
  for (size_t depth = 1; depth <= frames.size(); ++depth) {
    hash = (std::rotl(hash, 23) ^ frames[frames.size() - depth]) * 0x9E3779B97F4A7C15;
    if (depth % kSharingStep != 0) continue;
    const Id first = stack_by_root_.try_emplace(hash, id).first->second;
    if (first != id) base = first;
  }
  // The hash only proposes a base; what is shared is counted.
  const std::vector<Id>& other = constants.stacks[base].frames;
  const auto own_end = std::mismatch(frames.rbegin(), frames.rend(), other.rbegin(), other.rend());
  message.mutable_frames()->Add(frames.begin(), own_end.first.base());
  message.set_base(base);
  message.set_shared(static_cast<uint32_t>(own_end.first - frames.rbegin()));
  message.set_truncated(constants.stacks[id].truncated);
}

template <class T>
T CheckpointReader::Lost() {
  T constant{};
  if constexpr (std::is_same_v<T, model::Thread>) {
    constant.os_name = kLostName;
  } else if constexpr (std::is_same_v<T, model::Stack>) {
    constant.truncated = true;
  } else if constexpr (std::is_same_v<T, model::Class> || std::is_same_v<T, model::Method>) {
    constant.name = kLostName;
  }
  return constant;
}

template <class T>
Id CheckpointReader::Require(model::Table<T>& table, uint64_t id) {
  if (id > table.count()) {
    if (!expect_gaps_ || id > kMaxConstantsPerTable ||
        (lost_constants_ += id - table.count()) > kMaxLostConstants) {
      throw Malformed("an id is used that the chunk does not define");
    }
    while (table.count() < id) table.Add(Lost<T>());
  }
  return static_cast<Id>(id);
}

void CheckpointReader::Require(model::FieldKind kind, uint64_t id) {
  using model::FieldKind;
  if (kind == FieldKind::kThread) Require(constants_.threads, id);
  if (kind == FieldKind::kStack) Require(constants_.stacks, id);
  if (kind == FieldKind::kClass) Require(constants_.classes, id);
  if (kind == FieldKind::kMethod) Require(constants_.methods, id);
  if (kind == FieldKind::kClassLoader) Require(constants_.class_loaders, id);
  if (kind == FieldKind::kModule) Require(constants_.modules, id);
  if (kind == FieldKind::kPackage) Require(constants_.packages, id);
  if (kind == FieldKind::kValue) Require(constants_.values, id);
}

// Its references are blank until LinkForward.
model::Value CheckpointReader::LoadValue(const recording::Value& message) {
  model::Value value{Require(constants_.declarations, message.declaration()),
                     {message.cells().begin(), message.cells().end()},
                     {message.texts().begin(), message.texts().end()}};
  const model::Declaration& declaration = constants_.declarations[value.declaration];
  if (!declaration.is_array && value.cells.size() != declaration.fields.size()) {
    if (expect_gaps_) return {};
    throw Malformed("a value does not fit its declaration");
  }
  for (size_t index = 0; index < value.cells.size(); ++index) {
    const model::FieldKind kind = declaration.FieldOf(index).kind;
    if (kind == model::FieldKind::kString && value.cells[index] > value.texts.size()) {
      throw Malformed("a value uses a string that it does not hold");
    }
    if (constants_.CountOf(kind)) value.cells[index] = model::kNone;
  }
  return value;
}

// Some references point to a later table. They are set last, so that a checkpoint that fails
// halfway leaves none dangling.
void CheckpointReader::LinkForward(const recording::Checkpoint& checkpoint) {
  model::Constants& c = constants_;
  const auto link_all = [&](int position, const auto& messages, auto link) {
    if (messages.empty()) return;
    Id id = checkpoint.defined_before(position);
    for (const auto& message : messages) link(++id, message);
  };
  constexpr int kThreads = 1, kClassLoaders = 2, kFrames = 8, kValues = 12;
  link_all(kThreads, checkpoint.threads(), [&](Id id, const recording::Thread& m) {
    c.threads[id].group = Require(c.values, m.group());
  });
  link_all(kClassLoaders, checkpoint.class_loaders(), [&](Id id, const recording::ClassLoader& m) {
    c.class_loaders[id].type = Require(c.classes, m.type());
  });
  link_all(kFrames, checkpoint.frames(), [&](Id id, const recording::Frame& m) {
    c.frames[id].foreign_kind = Require(c.values, m.foreign_kind());
  });
  link_all(kValues, checkpoint.values(), [&](Id id, const recording::Value& m) {
    const model::Declaration& declaration = c.declarations[c.values[id].declaration];
    for (size_t index = 0; index < c.values[id].cells.size(); ++index) {
      const uint64_t cell = m.cells(static_cast<int>(index));
      Require(declaration.FieldOf(index).kind, cell);
      c.values[id].cells[index] = cell;
    }
  });
}

model::Stack CheckpointReader::LoadStack(const recording::Stack& message) {
  if (message.base() > constants_.stacks.count()) throw Malformed("a stack extends a later one");
  const std::vector<Id>& base = constants_.stacks[message.base()].frames;
  const bool base_is_lost = message.shared() > base.size() || rootless_.contains(message.base());
  if (base_is_lost && !expect_gaps_) throw Malformed("a stack shares more than its base has");
  if (base_is_lost) rootless_.insert(constants_.stacks.count() + 1);
  const size_t shared = base_is_lost ? 0 : message.shared();
  if ((stack_frames_ += message.frames_size() + shared) > kMaxStackFramesPerChunk) {
    throw Malformed("the chunk's stacks have more frames than the format allows");
  }
  model::Stack stack{.frames = {}, .truncated = message.truncated() || base_is_lost};
  stack.frames.reserve(message.frames_size() + shared);
  for (const Id frame : message.frames()) {
    if (frame == model::kNone) throw Malformed("a stack has an empty frame");
    stack.frames.push_back(Require(constants_.frames, frame));
  }
  stack.frames.insert(stack.frames.end(), base.end() - static_cast<ptrdiff_t>(shared), base.end());
  return stack;
}

void CheckpointReader::Read(std::string_view bytes) {
  BoundedParser parser(parsed_bytes_);
  const auto& checkpoint = DecodeCheckpoint(bytes, parser);
  int position = 0;
  const auto load_all = [&](auto& table, const auto& messages, auto load) {
    const int index = position++;
    if (messages.empty()) return;
    if (index >= checkpoint.defined_before_size()) throw Malformed("a checkpoint lacks its ids");
    if (Require(table, checkpoint.defined_before(index)) != table.count()) {
      throw Malformed("an id is defined twice");
    }
    for (const auto& message : messages) {
      if (table.Add(load(message)) > kMaxConstantsPerTable) throw Malformed("too many constants");
    }
  };
  model::Constants& c = constants_;
  load_all(c.types, checkpoint.types(), [](const recording::EventType& m) { return Load(m); });
  load_all(c.threads, checkpoint.threads(), [](const recording::Thread& m) {
    return model::Thread{m.trace_id(), m.os_id(),     m.os_name(),
                         m.java_id(),  m.java_name(), m.is_virtual()};
  });
  load_all(c.class_loaders, checkpoint.class_loaders(), [](const recording::ClassLoader& m) {
    return model::ClassLoader{m.trace_id(), m.name(), m.type_name()};
  });
  load_all(c.modules, checkpoint.modules(), [&](const recording::Module& m) {
    return model::Module{m.trace_id(), m.name(), Require(c.class_loaders, m.class_loader()),
                         m.version(), m.location()};
  });
  load_all(c.packages, checkpoint.packages(), [&](const recording::Package& m) {
    return model::Package{m.trace_id(), m.name(), Require(c.modules, m.module()), m.exported()};
  });
  load_all(c.classes, checkpoint.classes(), [&](const recording::Class& m) {
    return model::Class{m.trace_id(),
                        m.name(),
                        Require(c.class_loaders, m.class_loader()),
                        Require(c.packages, m.package()),
                        m.modifiers(),
                        m.hidden()};
  });
  load_all(c.native_modules, checkpoint.native_modules(), [](const recording::NativeModule& m) {
    return model::NativeModule{m.trace_id(), m.path(), m.build_id()};
  });
  load_all(c.methods, checkpoint.methods(), [&](const recording::Method& m) {
    return model::Method{m.trace_id(),
                         m.name(),
                         Require(c.classes, m.holder()),
                         m.descriptor_text(),
                         m.modifiers(),
                         m.hidden(),
                         Require(c.native_modules, m.native_module()),
                         m.source_file()};
  });
  load_all(c.frames, checkpoint.frames(), [&](const recording::Frame& m) {
    return model::Frame{Require(c.methods, m.method()),
                        m.line(),
                        m.bci(),
                        LoadEnum<model::FrameKind>(m.kind(), recording::Frame::Kind_IsValid),
                        Require(c.native_modules, m.native_module()),
                        m.address()};
  });
  load_all(c.stacks, checkpoint.stacks(), [&](const recording::Stack& m) { return LoadStack(m); });
  load_all(c.symbols, checkpoint.symbols(), [&](const recording::Symbol& m) {
    if (m.frame() == model::kNone || m.frames().empty() ||
        static_cast<size_t>(m.frames_size()) > kMaxFramesPerSymbol) {
      throw Malformed("a symbol has no frames, or too many");
    }
    model::Symbol symbol{Require(c.frames, m.frame())};
    for (const Id frame : m.frames()) {
      if (frame == model::kNone) throw Malformed("a symbol has an empty frame");
      symbol.frames.push_back(Require(c.frames, frame));
    }
    return symbol;
  });
  load_all(c.declarations, checkpoint.declarations(),
           [](const recording::Declaration& m) { return Load(m); });
  load_all(c.values, checkpoint.values(), [&](const recording::Value& m) { return LoadValue(m); });
  LinkForward(checkpoint);
}

}  // namespace tailfin::tfin
