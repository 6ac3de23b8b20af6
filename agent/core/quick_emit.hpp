// The fast path of an application's event. It is compiled once for each small shape of type, so
// that it has no loop or call, and once for all larger ones. It leaves everything unusual to
// Writer.
#pragma once

#include "agent/core/event_type.hpp"

namespace tailfin::agent {

// The general way, for any type without a stack. A start of 0 means now.
bool EmitThroughWriter(EventType& type, const tailfin_value* values, uint64_t start);

EventType::EmitFunction ChooseEmitFunction(const EventType& type);

}  // namespace tailfin::agent
