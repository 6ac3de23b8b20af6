// `jfr view` knows only the event types of a file's first chunk, so that chunk also describes those
// which only later ones use.
#pragma once

#include "format/jfr/element.hpp"

namespace tailfin::jfr {

// Both are "metadata" elements of one file, in which an id has one meaning. Adds nothing if that
// would give `first` two types of one name, or make it very large.
void AddLaterTypes(const Element& later, Element& first);

}  // namespace tailfin::jfr
