// Notices what has gone from the repository without the daemon's doing, and records it as loss.
#pragma once

#include "daemon/store/catalog.hpp"
#include "daemon/store/snapshots.hpp"

namespace tailfin::daemon::store {

class Auditor {
 public:
  Auditor(const Site& site, Catalog& catalog, Snapshots& snapshots)
      : site_(site), catalog_(catalog), snapshots_(snapshots) {}

  // Compares the stream's folder with what is known of it.
  void Audit(uint64_t id);
  // A few streams with each call, so that the budget gets back what nobody asks for.
  void AuditNext();
  // Records a gap unless the block with this serial, which an earlier daemon wrote, is there.
  void ExpectSerial(uint64_t id, uint64_t serial);
  // Needs the stream's folder lock.
  void CountAsMissing(Stream& stream, model::Nanos start);

 private:
  const Site& site_;
  Catalog& catalog_;
  Snapshots& snapshots_;
};

}  // namespace tailfin::daemon::store
