#pragma once

#include <tailfin/tailfin.h>

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/wire/layout.hpp"
#include "format/wire/records.hpp"

namespace tailfin::agent {

// The last epoch in which an artifact was announced; it starts as 0. Writer::Use stores it, with
// release, only after the definition is committed, and loads it with acquire.
using Tag = std::atomic<wire::Epoch>;

struct FieldSpec {
  std::string_view name;
  wire::FieldKind kind;
  wire::Unit unit = wire::Unit::kNone;
};

struct TypeSpec {
  std::string_view name;
  std::string_view label = {};
  uint32_t flags = 0;              // wire::TypeFlags
  bool is_application = false;     // --events decides whether it is on.
  bool is_off_by_default = false;  // Then it is on only if --events has its very name.
  std::span<const std::string_view> notes = {};  // See wire::Artifact.
};

// An event type lives as long as the process.
struct EventType {
  using EmitFunction = bool (*)(EventType& type, const tailfin_value* values, uint64_t start);

  EmitFunction emit = nullptr;  // For an application's type.
  Tag tag{0};
  std::atomic<bool> enabled{true};  // Select stores it and writers load it; it guards no data.
  bool is_application = false;
  bool is_off_by_default = false;
  // Whether its events are left out on a thread that is switched off. Events that describe the
  // whole process are not.
  std::atomic<bool> follows_thread{false};
  std::atomic<uint32_t> triggers{0};  // A bit for each that watches it.
  uint32_t id = 0;
  uint32_t flags = 0;
  uint32_t field_count = 0;
  uint32_t fixed_size = 0;     // Of a record, without its inline text.
  uint64_t string_fields = 0;  // A bit for each.

  // As wire::Artifact::kEventType lists them. The texts point into `text_bytes`.
  std::vector<uint64_t> numbers;
  std::vector<std::string_view> texts;
  std::string text_bytes;
  EventType* next = nullptr;
};

// Allocates, and takes no lock. An equal type is made once. Null if it breaks a limit of
// wire/records.hpp, or a name is empty or repeated.
EventType* RegisterType(const TypeSpec& spec, std::span<const FieldSpec> fields);
inline EventType* RegisterType(const TypeSpec& spec, std::initializer_list<FieldSpec> fields) {
  return RegisterType(spec, std::span(fields.begin(), fields.size()));
}

// Whether `pattern` leaves an application type of this name on.
bool IsSelected(std::string_view pattern, std::string_view name, bool is_off_by_default);

// Switches application types, present and future, on or off, and gives all their triggers.
// On the link thread.
void SelectEvents(std::string_view pattern);

}  // namespace tailfin::agent
