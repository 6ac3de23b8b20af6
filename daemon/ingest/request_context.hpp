// The two fields by which an event names the request that its thread was serving.
#pragma once

#include "daemon/ingest/open_chunk.hpp"
#include "format/wire/records.hpp"

namespace tailfin::daemon {

void AddContextFields(model::EventType& type);
// Fills the two columns of those fields.
void AddContextCells(const wire::RequestContext& context, OpenChunk& chunk, model::Column* columns);

}  // namespace tailfin::daemon
