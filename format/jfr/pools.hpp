// The constants of a chunk that is being read, still as bytes.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/jfr/schema.hpp"

namespace tailfin::jfr {

// Counts the checkpoints' bytes and 64 for each constant. A busy JVM's chunk has about 10 MiB.
inline constexpr size_t kMaxPoolBytes = 512 << 20;

class Pools {
 public:
  struct Entry {
    std::string_view bytes;
    const InputType* type = nullptr;
    uint32_t checkpoint = 0;
    // What it was last turned into, which holds only while `stamp` is the user's.
    uint32_t made = 0;
    uint64_t stamp = 0;
  };

  explicit Pools(std::shared_ptr<const Schema> schema)
      : schema_(std::move(schema)), entries_(schema_->types().size()) {}

  // `record` is a checkpoint after its type id. Throws Malformed, and keeps what came before.
  void Add(std::string_view record);

  // HotSpot may define a constant only in the chunk before the one that uses it.
  void FallBackOn(Pools* previous) { previous_ = previous; }

  // Null if it is missing.
  Entry* Find(const InputType& type, uint64_t key);

 private:
  std::shared_ptr<const Schema> schema_;
  std::deque<std::string> checkpoints_;
  std::vector<std::unordered_map<uint64_t, Entry>> entries_;  // By the type's index.
  size_t bytes_ = 0;
  Pools* previous_ = nullptr;
};

}  // namespace tailfin::jfr
