#include "daemon/ingest/definitions.hpp"

#include "daemon/ingest/disk_refusal.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kHeadersSize = sizeof(wire::RecordHeader) + sizeof(wire::DefinitionHeader);
constexpr int64_t kEntryOverhead = 96;

template <class T>
bool Take(std::string_view& bytes, T& value) {
  if (bytes.size() < sizeof value) return false;
  memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return true;
}

Definition Parse(std::string_view bytes) {
  wire::DefinitionHeader header{};
  bytes.remove_prefix(sizeof(wire::RecordHeader));
  Take(bytes, header);
  Definition definition;
  for (uint64_t number = 0; header.numbers-- > 0 && Take(bytes, number);) {
    definition.numbers.push_back(number);
  }
  for (uint32_t size = 0; header.texts-- > 0 && Take(bytes, size) && size <= bytes.size();) {
    definition.texts.emplace_back(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return definition;
}

// The journal has the framing of a .tfin file. Its pieces are small, as damage costs a whole one.
std::string Frame(std::string_view records) {
  constexpr size_t kPieceSize = 4096;
  std::string framed;
  while (!records.empty()) {
    std::string_view rest = records;
    for (std::string_view record;
         records.size() - rest.size() < kPieceSize && TakeRecord(rest, record) != 0;) {
    }
    if (rest.size() == records.size()) break;
    framed +=
        MakeRecord(tfin::RecordKind::kBlock, 0, records.substr(0, records.size() - rest.size()));
    records = rest;
  }
  return framed;
}

}  // namespace

Definitions::Definitions(std::string journal_path, wire::Epoch epoch, Account& account)
    : journal_path_(std::move(journal_path)), account_(account) {
  if (journal_path_.empty()) return;
  must_rewrite_ = true;  // Its tail may be torn.
  try {
    ReadJournal(File::Open(journal_path_), epoch);
  } catch (const SystemError&) {
    is_journal_whole_ = false;
  }
}

void Definitions::ReadJournal(const File& file, wire::Epoch epoch) {
  journal_size_ = file.Size();
  for (uint64_t offset = 0; offset < journal_size_;) {
    try {
      const std::optional<tfin::Record> piece = tfin::RecordAt(file, offset);
      if (!piece) throw tfin::Malformed("no piece begins here");
      const std::string payload = ReadPayload(file, *piece);
      std::string_view records = payload;
      for (std::string_view record; TakeRecord(records, record) != 0;) Add(record, epoch);
      offset = piece->end();
    } catch (const tfin::Malformed&) {
      is_journal_whole_ = false;
      offset = tfin::FindRecord(file, offset + 1, journal_size_);
    }
  }
}

void Definitions::Add(std::string_view record, wire::Epoch epoch) {
  if (record.size() < kHeadersSize || bytes_ > kMaxBytes) return;
  if (account_.definition_bytes > account_.definition_limit) return;
  wire::RecordHeader record_header{};
  wire::DefinitionHeader header{};
  std::string_view rest = record;
  Take(rest, record_header);
  Take(rest, header);
  const auto kind = static_cast<wire::Artifact>(record_header.what);
  const auto [entry, is_new] = entries_.try_emplace({kind, header.id});
  Entry& known = entry->second;
  if (epoch < known.epoch) return;
  known.epoch = epoch;
  if (known.record == record) return;
  Charge(std::ssize(record) - std::ssize(known.record) + (is_new ? kEntryOverhead : 0));
  known.record = record;
  if (!journal_path_.empty() && !must_rewrite_) unsaved_ += record;
  if (uint64_t os_id = 0; kind == wire::Artifact::kThread && Take(rest, os_id)) {
    thread_by_os_id_[os_id] = std::max(thread_by_os_id_[os_id], header.id);
  }
}

std::optional<Definition> Definitions::Find(wire::Artifact kind, wire::TraceId id) {
  if (!entries_.contains({kind, id})) search_further();
  const auto found = entries_.find({kind, id});
  if (found == entries_.end()) return std::nullopt;
  return Parse(found->second.record);
}

wire::TraceId Definitions::FindThread(uint64_t os_id) const {
  const auto found = thread_by_os_id_.find(os_id);
  return found == thread_by_os_id_.end() ? 0 : found->second;
}

void Definitions::Keep(ArtifactKey key, wire::Epoch epoch) {
  using enum wire::Artifact;
  const auto found = entries_.find(key);
  if (found == entries_.end() || found->second.epoch >= epoch) return;
  found->second.epoch = epoch;
  const Definition definition = Parse(found->second.record);
  const auto keep_number = [&](wire::Artifact kind, size_t index) {
    Keep({kind, definition.number(index)}, epoch);
  };
  if (key.kind == kModule || key.kind == kClass) keep_number(kClassLoader, 0);
  if (key.kind == kPackage) keep_number(kModule, 0);
  if (key.kind == kClass) keep_number(kPackage, 1);
  if (key.kind == kMethod) keep_number(kClass, 0);
  if (key.kind != kStack) return;
  const std::string frames = definition.text(0);
  std::string_view rest = frames;
  for (wire::Frame frame{}; Take(rest, frame);) {
    Keep(frame.has_address ? ArtifactKey{kNativeModule, frame.line_or_module}
                           : ArtifactKey{kMethod, frame.method_or_address},
         epoch);
  }
}

void Definitions::ForgetBefore(wire::Epoch epoch) {
  if (epoch <= std::exchange(forgotten_before_, epoch)) return;
  std::erase_if(entries_, [&](const auto& entry) {
    const bool is_stale = entry.second.epoch < epoch;
    if (is_stale) Charge(-std::ssize(entry.second.record) - kEntryOverhead);
    return is_stale;
  });
  std::erase_if(thread_by_os_id_, [&](const auto& thread) {
    return !entries_.contains({wire::Artifact::kThread, thread.second});
  });
  must_rewrite_ |= journal_size_ > 2 * bytes_ + (16 << 10);
}

void Definitions::Save() try {
  if (journal_path_.empty() || (!must_rewrite_ && unsaved_.empty())) return;
  std::string records = std::exchange(unsaved_, {});
  // It stays set if the write throws, since part of a record may then be in the file.
  const bool rewrites = std::exchange(must_rewrite_, true);
  if (rewrites) {
    records.clear();
    for (const auto& [key, entry] : entries_) records += entry.record;
  }
  const std::string pieces = Frame(records);
  reserve_journal(journal_size_ + pieces.size());
  if (rewrites) {
    ReplaceFile(journal_path_, pieces);
    journal_size_ = 0;
  } else {
    File::Open(journal_path_, O_WRONLY | O_APPEND).Write(pieces);
  }
  journal_size_ += pieces.size();
  must_rewrite_ = false;
  on_journal_saved(journal_size_);
} catch (const Error& error) {
  throw DiskRefusal(error.what());
}

}  // namespace tailfin::daemon
