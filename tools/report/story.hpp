// What the page tells besides the samples: the findings, and the tracks of its time axis.
#pragma once

#include <boost/json/object.hpp>
#include <functional>

#include "tools/report/page.hpp"

namespace tailfin::report {

struct Axis {
  model::Nanos start;
  int shift;  // A tick has 2^shift nanoseconds.

  int64_t Tick(model::Nanos time) const { return (time >> shift) - (start >> shift); }
};

// page/recording.js has the form, as `Story`.
boost::json::object TellStory(const Side& side, Axis axis,
                              const std::function<uint32_t(const model::Process&)>& place_of);

}  // namespace tailfin::report
