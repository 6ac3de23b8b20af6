// The views of allocation, leaks, their holders, locks, exceptions and garbage collection.
#include "tools/analysis/collections.hpp"
#include "tools/analysis/holders.hpp"
#include "tools/analysis/sites.hpp"
#include "tools/analysis/view.hpp"

namespace tailfin::analysis {
namespace {

template <Table (Sites::*tabulate)(const NamePattern&) const>
class SitesView final : public View {
 public:
  explicit SitesView(const ViewOptions& options) : pattern_(options.method) {}

  model::Sink& sink() override { return sites_; }
  Table MakeTable() const override { return (sites_.*tabulate)(pattern_); }

 private:
  const NamePattern& pattern_;
  Sites sites_;
};

class CollectionsView final : public View {
 public:
  explicit CollectionsView(const ViewOptions& /*options*/) {}

  model::Sink& sink() override { return collections_; }
  Table MakeTable() const override { return collections_.MakeTable(); }

 private:
  Collections collections_;
};

class HoldersView final : public View {
 public:
  explicit HoldersView(const ViewOptions& /*options*/) {}

  model::Sink& sink() override { return holders_; }
  Table MakeTable() const override { return holders_.MakeTable(); }

 private:
  Holders holders_;
};

const ViewRegistration<HoldersView> kHolders(
    {"holders", "The paths from a root that keep most of the Java heap",
     "the recording has no walk of the heap, which pauses the JVM; `tailfin dump PID --holders` "
     "makes one, and "
     "the setting --holders one at an OutOfMemoryError",
     "", ""});
const ViewRegistration<SitesView<&Sites::Exceptions>> kExceptions(
    {"exceptions", "Who makes which exceptions", "no exception matches", "exceptions"});
const ViewRegistration<SitesView<&Sites::Allocations>> kAllocations(
    {"allocations", "Who allocates, and what", "no allocation matches", "alloc"});
const ViewRegistration<SitesView<&Sites::Leaks>> kLeaks(
    {"leaks", "Who allocated what is still alive, and how long ago", "no live object matches",
     "leaks"});
const ViewRegistration<SitesView<&Sites::Locks>> kLocks({"locks", "Who waits for which lock",
                                                         "no wait for a lock matches", "lock"});
const ViewRegistration<CollectionsView> kCollections(
    {"gc", "How long the collector held threads, and the heap that it left",
     "the recording has no garbage collection", "", ""});

}  // namespace
}  // namespace tailfin::analysis
