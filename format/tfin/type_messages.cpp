#include "format/tfin/type_messages.hpp"

#include "proto/recording.pb.h"

namespace tailfin::tfin {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

void Save(const std::vector<model::Annotation>& annotations,
          Repeated<recording::Annotation>& messages) {
  for (const model::Annotation& annotation : annotations) {
    recording::Annotation& message = *messages.Add();
    message.set_type_name(annotation.type_name);
    for (const auto& [key, value] : annotation.attributes) {
      recording::Annotation::Attribute& attribute = *message.add_attributes();
      attribute.set_key(key);
      attribute.set_value(value);
    }
  }
}

std::vector<model::Annotation> Load(const Repeated<recording::Annotation>& messages) {
  std::vector<model::Annotation> annotations;
  for (const recording::Annotation& message : messages) {
    annotations.push_back({message.type_name()});
    for (const recording::Annotation::Attribute& attribute : message.attributes()) {
      annotations.back().attributes.emplace_back(attribute.key(), attribute.value());
    }
  }
  return annotations;
}

void Save(const std::vector<model::Field>& fields, Repeated<recording::Field>& messages) {
  for (const model::Field& field : fields) {
    recording::Field& message = *messages.Add();
    message.set_name(field.name);
    message.set_kind(static_cast<recording::Field::Kind>(field.kind));
    message.set_unit(static_cast<recording::Field::Unit>(field.unit));
    message.set_is_unsigned(field.is_unsigned);
    message.set_label(field.label);
    message.set_type_name(field.type_name);
    message.set_is_pooled(field.is_pooled);
    Save(field.annotations, *message.mutable_annotations());
  }
}

std::vector<model::Field> Load(const Repeated<recording::Field>& messages) {
  std::vector<model::Field> fields;
  for (const recording::Field& message : messages) {
    fields.push_back({message.name(),
                      LoadEnum<model::FieldKind>(message.kind(), recording::Field::Kind_IsValid),
                      LoadEnum<model::Unit>(message.unit(), recording::Field::Unit_IsValid),
                      message.is_unsigned(), message.label(), message.type_name(),
                      message.is_pooled(), Load(message.annotations())});
  }
  return fields;
}

}  // namespace

void Save(const model::EventType& type, recording::EventType& message) {
  message.set_name(type.name);
  message.set_label(type.label);
  message.set_has_duration(type.has_duration);
  message.set_has_stack(type.has_stack);
  message.set_thread_field(type.thread_field);
  Save(type.fields, *message.mutable_fields());
  message.set_trace_id(type.trace_id);
  Save(type.annotations, *message.mutable_annotations());
  Save(type.standard_fields, *message.mutable_standard_fields());
  for (const model::Setting& setting : type.settings) {
    recording::Setting& saved = *message.add_settings();
    saved.set_name(setting.name);
    saved.set_type_name(setting.type_name);
    saved.set_default_value(setting.default_value);
    Save(setting.annotations, *saved.mutable_annotations());
  }
}

model::EventType Load(const recording::EventType& message) {
  model::EventType type{message.name(),
                        message.label(),
                        message.has_duration(),
                        message.has_stack(),
                        message.thread_field(),
                        Load(message.fields()),
                        message.trace_id(),
                        Load(message.annotations()),
                        Load(message.standard_fields())};
  for (const recording::Setting& setting : message.settings()) {
    type.settings.push_back({setting.name(), setting.type_name(), setting.default_value(),
                             Load(setting.annotations())});
  }
  return type;
}

void Save(const model::Declaration& declaration, recording::Declaration& message) {
  message.set_name(declaration.name);
  message.set_super_type(declaration.super_type);
  message.set_is_simple(declaration.is_simple);
  message.set_is_array(declaration.is_array);
  Save(declaration.fields, *message.mutable_fields());
  Save(declaration.annotations, *message.mutable_annotations());
}

model::Declaration Load(const recording::Declaration& message) {
  if (message.is_array() && message.fields_size() != 1) {
    throw Malformed("an array has no single type of element");
  }
  return {message.name(),     message.super_type(),   message.is_simple(),
          message.is_array(), Load(message.fields()), Load(message.annotations())};
}

}  // namespace tailfin::tfin
