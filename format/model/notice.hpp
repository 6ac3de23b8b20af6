// Says in the recording itself that something did not go as asked.
#pragma once

#include "format/model/constants.hpp"

namespace tailfin::model {

inline const EventType& NoticeType() {
  static const EventType type{.name = "tailfin.Notice",
                              .label = "Notice",
                              .thread_field = "eventThread",
                              .fields = {{"message", FieldKind::kString}}};
  return type;
}

}  // namespace tailfin::model
