#include "tests/support/events.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include <ostream>

#include "common/settings/pattern.hpp"
#include "format/model/loss.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin::testing {
namespace {

std::string CellText(const model::Field& field, uint64_t cell, const model::Constants& constants,
                     const model::Batch& batch) {
  switch (field.kind) {
    case model::FieldKind::kString:
      return std::string(batch.strings[cell]);
    case model::FieldKind::kFloat:
    case model::FieldKind::kDouble:
      return fmt::format("{}", std::bit_cast<double>(cell));
    case model::FieldKind::kClass:
      return constants.classes[static_cast<model::Id>(cell)].name;
    case model::FieldKind::kThread:
      return constants.threads[static_cast<model::Id>(cell)].name();
    case model::FieldKind::kMethod:
      return constants.MethodName(static_cast<model::Id>(cell));
    default:
      return field.is_unsigned ? std::to_string(cell) : std::to_string(static_cast<int64_t>(cell));
  }
}

}  // namespace

bool Event::HasFrame(const std::string& pattern) const {
  return std::any_of(stack.begin(), stack.end(), [&](const std::string& frame) {
    return settings::MatchesGlob(pattern, frame);
  });
}

std::ostream& operator<<(std::ostream& stream, const Event& event) {
  stream << event.type << " at " << event.start << " on '" << event.thread << "'";
  for (const auto& [name, value] : event.fields)
    stream << ' ' << name << '=' << value.substr(0, 80);
  return event.stack.empty() ? stream : stream << " in " << event.stack.front();
}

Recording Recording::Load(const std::string& tfin_path) {
  Recording recording;
  const File file = File::Open(tfin_path);
  const model::ReadOptions options{
      .on_damage = [&](const model::Damage& damage) { recording.damage.push_back(damage); }};
  tfin::Read(file, file.Size(), options, recording);
  return recording;
}

void Recording::Write(const model::Chunk& chunk, const model::Batch& batch) {
  const model::Constants& constants = chunk.constants;
  dropped += model::CountDropped(constants, batch);
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = constants.types[table.type];
    for (size_t row = 0; row < table.rows(); ++row) {
      Event& event = events.emplace_back();
      event.type = type.name;
      event.start = table.start(row);
      event.duration = table.duration(row);
      event.pid = chunk.process.pid;
      event.thread = constants.threads[table.thread(row)].name();
      event.os_thread_id = constants.threads[table.thread(row)].os_id;
      event.thread_trace_id = constants.threads[table.thread(row)].trace_id;
      for (size_t i = 0; i < type.fields.size(); ++i) {
        event.fields[type.fields[i].name] =
            CellText(type.fields[i], table.field(i, row), constants, batch);
      }
      const model::Stack& stack = constants.stacks[table.stack(row)];
      event.truncated = stack.truncated;
      for (const model::Id frame : stack.frames) {
        event.stack.push_back(constants.FrameName(frame));
        event.lines.push_back(constants.frames[frame].line);
      }
    }
  }
}

std::vector<Event> Recording::OfType(const std::string& type) const {
  std::vector<Event> found;
  std::copy_if(events.begin(), events.end(), std::back_inserter(found),
               [&](const Event& event) { return event.type == type; });
  return found;
}

File FileWith(std::string_view bytes) {
  File file(Descriptor(memfd_create("test", MFD_CLOEXEC)), "a test file");
  fcntl(file.fd(), F_SETFL, O_APPEND);
  file.Write(bytes);
  return file;
}

}  // namespace tailfin::testing
