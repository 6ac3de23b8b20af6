// The one list of the daemon's features.
#pragma once

#include "daemon/ingest/contributor.hpp"

namespace tailfin::daemon {

// The contributors of one stream. The observer is made beforehand, since the control thread also
// tells it which processes to follow.
Contributors MakeFeatures(const StreamContext& context, std::shared_ptr<Contributor> observer);

}  // namespace tailfin::daemon
