// What a stream's agent has announced. A definition may be drained long before an event uses it,
// so it is also kept in a journal, from which a restarted daemon continues.
#pragma once

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/base/file.hpp"
#include "daemon/store/account.hpp"
#include "format/wire/layout.hpp"
#include "format/wire/records.hpp"

namespace tailfin::daemon {

// Takes the next record off the front, and gives its RecordHeader::what; 0 at the end, or where its
// size is impossible.
inline uint32_t TakeRecord(std::string_view& records, std::string_view& record) {
  wire::RecordHeader header;
  if (records.size() < sizeof header) return 0;
  memcpy(&header, records.data(), sizeof header);
  if (header.size < sizeof header || header.size > records.size()) return 0;
  record = {records.data(), header.size};
  records.remove_prefix(header.size);
  return header.what;
}

// A part that is missing reads as 0 or empty.
struct Definition {
  std::vector<uint64_t> numbers;
  std::vector<std::string> texts;

  uint64_t number(size_t index) const { return index < numbers.size() ? numbers[index] : 0; }
  std::string text(size_t index) const { return index < texts.size() ? texts[index] : ""; }
};

struct ArtifactKey {
  wire::Artifact kind;
  wire::TraceId id;
  bool operator==(const ArtifactKey&) const = default;

  struct Hash {
    size_t operator()(const ArtifactKey& key) const noexcept {
      return key.id * 16 + static_cast<size_t>(key.kind);
    }
  };
};

class Definitions {
 public:
  // What the journal holds counts as announced in `epoch`. With an empty path there is no journal.
  Definitions(std::string journal_path, wire::Epoch epoch, Account& account);
  Definitions(const Definitions&) = delete;
  Definitions& operator=(const Definitions&) = delete;
  ~Definitions() { Charge(-static_cast<int64_t>(bytes_)); }

  void Add(std::string_view record, wire::Epoch epoch);
  std::optional<Definition> Find(wire::Artifact kind, wire::TraceId id);
  // The newest thread with this OS id that is defined now; 0 if there is none.
  wire::TraceId FindThread(uint64_t os_id) const;
  bool WouldForget(wire::Epoch epoch) const { return epoch > forgotten_before_; }
  // Counts it, and all that it names, as announced in `epoch`.
  void Keep(ArtifactKey key, wire::Epoch epoch);
  void ForgetBefore(wire::Epoch epoch);

  // Call it before freeing the memory that definitions came from. It may throw DiskRefusal.
  void Save();
  // False if the journal was missing or damaged, so that some of what was announced may be unknown.
  bool is_journal_whole() const { return is_journal_whole_; }
  // For a stream that no other daemon will continue.
  void StopJournal() { journal_path_.clear(); }
  // Whether they take so much memory that a new epoch should begin, which lets some be forgotten.
  bool IsCrowded() const { return bytes_ > kMaxBytes / 8; }

  // Called when Find does not know an id. It may call Add.
  std::function<void()> search_further = [] {};
  // Called before Save writes, with the most that the journal will take up meanwhile. It may throw.
  std::function<void(uint64_t size)> reserve_journal = [](uint64_t) {};
  // Called after Save has written, with the size of the journal.
  std::function<void(uint64_t size)> on_journal_saved = [](uint64_t) {};

 private:
  static constexpr size_t kMaxBytes = 256 << 20;

  struct Entry {
    std::string record;
    wire::Epoch epoch = 0;
  };

  void Charge(int64_t bytes) {
    bytes_ += bytes;
    account_.definition_bytes += bytes;
  }
  void ReadJournal(const File& file, wire::Epoch epoch);

  std::string journal_path_;
  Account& account_;
  std::unordered_map<ArtifactKey, Entry, ArtifactKey::Hash> entries_;
  std::unordered_map<uint64_t, wire::TraceId> thread_by_os_id_;
  size_t bytes_ = 0;
  wire::Epoch forgotten_before_ = 0;
  std::string unsaved_;
  size_t journal_size_ = 0;
  bool must_rewrite_ = false;
  bool is_journal_whole_ = true;
};

}  // namespace tailfin::daemon
