#include "daemon/ingest/request_context.hpp"

#include <fmt/compile.h>

#include "format/model/calls.hpp"

namespace tailfin::daemon {

void AddContextFields(model::EventType& type) {
  // An application's own field of that name gives way.
  for (model::Field& field : type.fields) {
    if (field.name == model::kTraceIdField || field.name == model::kSpanIdField) field.name += '_';
  }
  type.fields.push_back({model::kTraceIdField, model::FieldKind::kString});
  type.fields.push_back({model::kSpanIdField, model::FieldKind::kString});
}

void AddContextCells(const wire::RequestContext& context, OpenChunk& chunk,
                     model::Column* columns) {
  char digits[48];
  fmt::format_to(digits, FMT_COMPILE("{:016x}{:016x}{:016x}"), context.trace_high,
                 context.trace_low, context.span);
  columns[0].push_back(chunk.AddString({digits, 32}));
  columns[1].push_back(chunk.AddString({digits + 32, 16}));
}

}  // namespace tailfin::daemon
