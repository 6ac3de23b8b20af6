#include "daemon/store/repository.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/store/maintenance.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

using store::StreamEdit;
using store::StreamHandle;
using store::StreamIndex;

// A repository that is not durable writes no records, which makes a short process cheaper. Beyond
// this many ended streams it does, so that they can leave memory.
constexpr size_t kMostEndedStreamsWithoutRecord = 1024;

// The folder itself, which no cleaner takes away, whatever home it is reached from. A network file
// system may have no such lock, and then the home's has to do.
File LockFolder(const std::string& path) {
  File folder = File::Open(path, O_RDONLY | O_DIRECTORY);
  if (flock(folder.fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error(fmt::format(
        "another daemon records to {} already; stop it, or give this one a folder of its own",
        path));
  }
  return folder;
}

}  // namespace

// Each part uses only those above it.
struct Repository::Parts {
  Parts(const std::string& folder, const Limits& limits, bool durable, const Clock& clock)
      : is_new(std::filesystem::create_directories(folder)),
        root(LockFolder(folder)),
        site{folder, durable, store::BlockSizeOf(root), clock},
        accounts(limits.budget),
        budget(site, root, limits) {}

  const bool is_new;
  const File root;
  const store::Site site;
  store::Accounts accounts;
  store::Budget budget;
  store::ChunkFeed feed;
  store::Catalog catalog{site, budget};
  store::Snapshots snapshots{site, budget};
  store::Reserve reserve{site, budget, catalog};
  store::Evictor evictor{site, budget, catalog, snapshots};
  store::Auditor auditor{site, catalog, snapshots};
  store::Appender appender{{site, budget, catalog, evictor, auditor, accounts, feed}};
  store::Backlog backlog{{catalog, evictor, snapshots, appender}};
  store::Compactor compactor{site, budget, catalog, evictor, snapshots};
  store::Maintenance maintenance{
      {site, budget, catalog, snapshots, evictor, auditor, backlog, reserve, compactor, feed}};
};

Repository::Repository(const std::string& folder, const Limits& limits, bool durable,
                       const Clock& clock, Upkeep upkeep)
    : parts_(std::make_unique<Parts>(folder, limits, durable, clock)) {
  parts_->catalog.Load(parts_->reserve.Read(), [&](const StreamHandle& stream) {
    parts_->maintenance.ScheduleMerge(stream);
    parts_->maintenance.ScheduleSyncOfRecovered(stream);
  });
  parts_->snapshots.Load(parts_->catalog);
  parts_->budget.BeginGraceIfExceeded();
  parts_->reserve.Update();
  if (upkeep == Upkeep::kOwnThread) parts_->maintenance.Start();
}

Repository::~Repository() {
  parts_->maintenance.Stop();
  try {
    parts_->backlog.Retry();
    parts_->backlog.GiveUpAll();
    // With their present counts, the next daemon can tell if a chunk is deleted meanwhile.
    for (const uint64_t id : parts_->catalog.Ask(&StreamIndex::SelectUnended)) {
      const StreamHandle handle = parts_->catalog.Acquire(id);
      if (const StreamEdit stream(handle); stream) stream->MarkChanged();
    }
    parts_->reserve.Update();
    parts_->reserve.Sync();
    parts_->maintenance.SyncAll();
  } catch (const std::exception& error) {
    LogWarning("the repository is not closed in order", {{"cause", error.what()}});
  }
}

const std::string& Repository::folder() const { return parts_->site.root; }

Limits Repository::limits() const { return parts_->budget.limits(); }

void Repository::SetLimits(const Limits& limits) {
  parts_->budget.SetLimits(limits);
  parts_->accounts.SetBudget(limits.budget);
  parts_->maintenance.Wake();
}

uint64_t Repository::bytes() const { return parts_->budget.used(); }

void Repository::Maintain() { parts_->maintenance.RunToCompletion(); }

void Repository::AddStream(const StreamIdentity& identity, const std::string& settings,
                           bool is_sampled) {
  if (!AddStreamWithoutEvicting(identity, settings, is_sampled, true)) {
    SaveStream(identity.process.stream);
  }
}

bool Repository::AddStreamWithoutEvicting(const StreamIdentity& identity,
                                          const std::string& settings, bool is_sampled,
                                          bool wants_record) {
  const store::Site& site = parts_->site;
  const uint64_t wanted = site.is_durable ? 2 * site.block_size : 0;
  const bool saves = wanted == 0 || (wants_record && parts_->budget.Headroom() >= wanted);
  const store::Budget::Reservation room(parts_->budget, saves ? wanted : 0);
  parts_->catalog.Add(identity, settings, is_sampled, saves);
  parts_->budget.MeasureRoot();
  return saves;
}

void Repository::SaveStream(uint64_t id) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  if (!handle) return;
  const auto room = parts_->evictor.MakeLittleRoom(handle->GrowthFor(0, 0));
  if (const StreamEdit stream(handle); stream) stream->AskForFolder();
  parts_->budget.MeasureRoot();
}

void Repository::ReopenStream(uint64_t id) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  const StreamEdit stream(handle);
  if (!stream) throw Error("its recording has just been evicted");
  stream->SetEnd(0);
}

void Repository::SetSettings(uint64_t id, const std::string& settings, bool is_sampled) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  if (const StreamEdit stream(handle); stream) stream->SetSettings(settings, is_sampled);
}

void Repository::SetLabels(uint64_t id, const settings::Labels& labels) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  if (const StreamEdit stream(handle); stream) stream->SetLabels(labels);
}

void Repository::AddRule(uint64_t id, const std::string& selector) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  if (const StreamEdit stream(handle); stream) stream->AddRule(selector);
}

void Repository::SetEnding(uint64_t id, const std::string& ending) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  if (const StreamEdit stream(handle); stream) stream->SetEnding(ending);
}

void Repository::ReserveJournal(uint64_t id, uint64_t size) {
  parts_->appender.ReserveJournal(id, size);
}

void Repository::SetJournalSize(uint64_t id, uint64_t size) {
  const StreamHandle handle = parts_->catalog.Acquire(id);
  if (const StreamEdit stream(handle); stream) stream->EndJournalWrite(size);
}

void Repository::WriteNote(uint64_t id, const std::string& name, std::string_view bytes) {
  parts_->appender.WriteNote(id, name, bytes);
}

void Repository::EndStream(uint64_t id, model::Nanos time) {
  const store::Site& site = parts_->site;
  const bool begins_record = !site.is_durable && parts_->catalog.Ask(&StreamIndex::ended_count) >=
                                                     kMostEndedStreamsWithoutRecord;
  const auto room = parts_->evictor.MakeLittleRoom(begins_record ? site.block_size : 0);
  const StreamHandle handle = parts_->catalog.Acquire(id);
  parts_->appender.CloseChunks(handle, {INT64_MIN, INT64_MAX});
  const StreamEdit stream(handle);
  if (!stream) return;
  stream->SetEnd(time);
  if (begins_record) stream->KeepRecord();
  if (!stream->state().is_behind()) parts_->snapshots.CompleteAll(*stream);
}

std::optional<StoredStream> Repository::Find(uint64_t id) const {
  const StreamHandle stream = parts_->catalog.Acquire(id);
  return stream ? std::optional(stream->Copy()) : std::nullopt;
}

std::optional<StoredStream> Repository::FindToRead(uint64_t id) {
  const StreamHandle stream = parts_->catalog.Acquire(id);
  return stream ? std::optional(stream->CopyToRead()) : std::nullopt;
}

void Repository::ForEach(uint32_t pid, uid_t caller,
                         const std::function<void(StoredStream)>& visit) const {
  for (const uint64_t id : ListIds(pid, caller)) {
    if (std::optional<StoredStream> stream = Find(id)) visit(std::move(*stream));
  }
}

std::vector<uint64_t> Repository::ListIds(uint32_t pid, uid_t caller) const {
  return parts_->catalog.Ask(&StreamIndex::Select, pid, caller);
}

std::vector<StoredStream> Repository::List(uint32_t pid, uid_t caller) const {
  std::vector<StoredStream> list;
  ForEach(pid, caller, [&](StoredStream stream) { list.push_back(std::move(stream)); });
  return list;
}

std::vector<StoredStream> Repository::ListUnended() const {
  std::vector<StoredStream> list;
  for (const uint64_t id : parts_->catalog.Ask(&StreamIndex::SelectUnended)) {
    if (std::optional<StoredStream> stream = Find(id)) list.push_back(std::move(*stream));
  }
  return list;
}

bool Repository::HasEvictedNoStream() const {
  return parts_->is_new && !parts_->catalog.has_evicted_stream();
}

// The path is a client's, so it only ever selects what is compared with it.
std::optional<uid_t> Repository::OwnerOfChunk(const std::string& path) const {
  const std::filesystem::path parsed(path);
  const std::string name = parsed.filename();
  if (!store::StartInName(name)) return std::nullopt;
  const std::string folder = parsed.parent_path().filename();
  const auto number_after = [&](char mark, int base) {
    return strtoull(folder.substr(folder.find(mark) + 1).c_str(), nullptr, base);
  };
  const auto lies_in = [&](const std::string& known) { return known + '/' + name == path; };
  const uint64_t id = number_after('-', 16);
  const std::optional<StreamIndex::Known> stream = parts_->catalog.Ask(&StreamIndex::Find, id);
  if (stream && lies_in(parts_->site.FolderOf(stream->pid, id))) return stream->owner;
  const uint64_t number = number_after('s', 10);
  if (lies_in(parts_->snapshots.FolderOf(number))) return parts_->snapshots.OwnerOf(number);
  return std::nullopt;
}

Account& Repository::AccountOf(uid_t owner) { return parts_->accounts.Of(owner); }

std::vector<uid_t> Repository::ListAccounts() const { return parts_->accounts.List(); }

void Repository::Append(uint64_t id, model::Nanos start, bool is_first, std::string_view records,
                        const tfin::ChunkTotals& totals, bool seals) {
  parts_->appender.Append(id, start, is_first, records, totals, seals);
}

model::Nanos Repository::TakeChunkStart(uint64_t id) {
  const StreamHandle stream = parts_->catalog.Acquire(id);
  return stream ? stream->TakeChunkStart() : parts_->site.clock.Now();
}

ChunkSubscription Repository::Subscribe(OnFinalChunk on_final) {
  return parts_->feed.Subscribe(std::move(on_final));
}

void Repository::Queue(uint64_t id, std::string chunk, const tfin::ChunkTotals& totals) {
  parts_->backlog.Queue(id, std::move(chunk), totals);
}

void Repository::QueueBatch(model::Chunk chunk, const model::Batch& batch) {
  parts_->backlog.QueueBatch(std::move(chunk), batch);
}

bool Repository::IsBehind(uint64_t id) const { return parts_->catalog.IsBehind(id); }

void Repository::Audit(uint64_t id) { parts_->auditor.Audit(id); }

void Repository::ExpectSerial(uint64_t id, uint64_t serial) {
  parts_->auditor.ExpectSerial(id, serial);
}

uint64_t Repository::BeginSnapshot(uint64_t id, const std::string& reason, model::Nanos time,
                                   model::TimeRange window) {
  if (!parts_->site.is_durable) return 0;
  const auto room = parts_->evictor.MakeLittleRoom(2 * parts_->site.block_size);
  const StreamHandle handle = parts_->catalog.Acquire(id);
  uint64_t number = 0;
  uid_t owner = 0;
  if (const StreamEdit stream(handle); stream) {
    number = parts_->snapshots.Begin(*stream, reason, time, window);
    owner = stream->state().identity.owner;
  }
  if (const auto surplus = parts_->snapshots.FindSurplus(owner)) parts_->snapshots.Remove(*surplus);
  return number;
}

void Repository::UpdateSnapshot(uint64_t number, const StoredStream& stream,
                                const std::string& open_calls, bool completes) {
  const auto room = parts_->evictor.MakeLittleRoom(parts_->site.RoomFor(open_calls.size()));
  const StreamHandle handle = parts_->catalog.Acquire(stream.identity.process.stream);
  if (const StreamEdit current(handle); current) {
    parts_->snapshots.Update(number, *current, stream, open_calls, completes);
  }
}

std::vector<control::Snapshot> Repository::ListSnapshots(uint64_t only, uid_t caller) const {
  return parts_->snapshots.List(only, caller);
}

std::vector<control::Snapshot> Repository::ListPendingSnapshots(uint64_t stream) const {
  return parts_->snapshots.ListPending(stream);
}

bool Repository::RemoveSnapshot(uint64_t number, uid_t caller) {
  const std::optional<uid_t> owner = parts_->snapshots.OwnerOf(number);
  return owner && MayUse(caller, *owner) && parts_->snapshots.Remove(number);
}

}  // namespace tailfin::daemon
