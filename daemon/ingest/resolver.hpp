// Turns trace ids into the constants of one chunk, adding each on its first use. So a chunk defines
// what its events use, once, and nothing else, in whichever epoch they were written.
#pragma once

#include "daemon/ingest/definitions.hpp"
#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

class Resolver {
 public:
  Resolver(Definitions& definitions, OpenChunk& chunk) : definitions_(definitions), chunk_(chunk) {}

  // An id of 0 gives kNone. One without a definition gets a stand-in, and is counted.
  model::Id Resolve(wire::Artifact kind, wire::TraceId id);
  std::string ResolveString(wire::TraceId id);

  uint64_t TakeMissingCount() { return std::exchange(missing_, 0); }

 private:
  model::Id Add(wire::Artifact kind, wire::TraceId id, const Definition& definition);
  model::Id AddStack(const Definition& definition);

  Definitions& definitions_;
  OpenChunk& chunk_;
  std::unordered_map<ArtifactKey, model::Id, ArtifactKey::Hash> ids_;
  uint64_t missing_ = 0;
};

}  // namespace tailfin::daemon
