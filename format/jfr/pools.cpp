#include "format/jfr/pools.hpp"

namespace tailfin::jfr {

void Pools::Add(std::string_view record) {
  const auto count_bytes = [&](size_t more) {
    if ((bytes_ += more) > kMaxPoolBytes)
      throw Malformed("the chunk has more constants than Tailfin allows");
  };
  constexpr size_t kEntryCost = 64;
  count_bytes(record.size() + kEntryCost);
  Cursor in(checkpoints_.emplace_back(record));
  const auto checkpoint = static_cast<uint32_t>(checkpoints_.size());
  for (int skipped = 0; skipped < 3; ++skipped) in.Varint();  // Its time, duration and link.
  in.Byte();                                                  // Its kind.
  for (size_t pools = in.Count(); pools > 0; --pools) {
    const InputType* const type = schema_->Find(in.Varint());
    if (type == nullptr) throw Malformed("a checkpoint has constants of an unknown type");
    for (size_t count = in.Count(); count > 0; --count) {
      const uint64_t key = in.Varint();
      const std::string_view rest = in.rest();
      Skip(*type, in);
      // As in the JDK, the earliest checkpoint has the say, and within it the last entry.
      Entry& entry = entries_[type->index][key];
      if (entry.checkpoint != 0 && entry.checkpoint != checkpoint) continue;
      entry = {rest.substr(0, rest.size() - in.left()), type, checkpoint};
      count_bytes(kEntryCost);
    }
  }
}

Pools::Entry* Pools::Find(const InputType& type, uint64_t key) {
  auto& entries = entries_[type.index];
  if (const auto found = entries.find(key); found != entries.end()) return &found->second;
  if (previous_ == nullptr || key == 0) return nullptr;
  const InputType* const old_type = previous_->schema_->Find(type.id);
  if (old_type == nullptr || old_type->name != type.name) return nullptr;
  const auto& old_entries = previous_->entries_[old_type->index];
  const auto old = old_entries.find(key);
  // What was itself borrowed has bytes that are gone by now.
  if (old == old_entries.end() || old->second.checkpoint == 0) return nullptr;
  return &(entries[key] = {old->second.bytes, &type});
}

}  // namespace tailfin::jfr
