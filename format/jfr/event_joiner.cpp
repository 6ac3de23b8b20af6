#include "format/jfr/event_joiner.hpp"

#include "format/jfr/companion.hpp"

namespace tailfin::jfr {

Cursor EventJoiner::Split(const InputType& type, std::string_view body) {
  Cursor in(body);
  fields_.clear();
  for (const InputField& field : type.fields) {
    const std::string_view rest = in.rest();
    Skip(field, in, 0);
    fields_.push_back(rest.substr(0, rest.size() - in.left()));
  }
  return in;
}

const InputType* EventJoiner::TakeOfRun(const InputType& type, std::string_view body) {
  if (type.copies_of == nullptr) {
    Run& run = runs_[type.index];
    if (run.copies_left == 0) return run.companion != nullptr ? run.companion : &type;
    --run.copies_left;
    return nullptr;
  }
  Run& run = runs_[type.copies_of->index];
  run.copies_left = Split(type, body).Varint();
  if (type.is_added) return nullptr;
  size_t bytes = 0;
  run.own_fields.resize(fields_.size());
  for (size_t index = 0; index < fields_.size(); ++index) {
    run.own_fields[index] = type.fields[index].shared ? std::string_view() : fields_[index];
    bytes += run.own_fields[index].size();
  }
  run.companion = bytes <= kMaxRepeatedBytes ? &type : nullptr;
  return &type;
}

std::string_view EventJoiner::Join(const InputType& type, std::string_view body) {
  const Run& run = runs_[type.index];
  Split(type, body);
  joined_.Clear();
  for (size_t index = 0; index < run.own_fields.size(); ++index) {
    const std::optional<size_t> shared = run.companion->fields[index].shared;
    if (shared && *shared >= fields_.size())
      throw Malformed("a field refers to one that is missing");
    joined_.Bytes(shared ? fields_[*shared] : std::string_view(run.own_fields[index]));
    if (joined_.size() > body.size() + kMaxRepeatedBytes)
      throw Malformed("an event repeats a field");
  }
  return joined_.bytes();
}

}  // namespace tailfin::jfr
