// Follows each native frame of a stream's chunks with its Symbol. The files are read in the
// background, so a frame's name may come some passes after the frame.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

std::shared_ptr<Contributor> MakeNamer(const StreamContext& context);

}  // namespace tailfin::daemon
