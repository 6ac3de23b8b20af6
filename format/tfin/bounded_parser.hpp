#pragma once

#include <google/protobuf/arena.h>

#include <string_view>

#include "format/tfin/record.hpp"

namespace tailfin::tfin {

// The most that a chunk's checkpoints together, or its index, may take once parsed.
inline constexpr size_t kMaxParsedBytes = 512 << 20;

// Two bytes of protobuf can become an object of a hundred, and zstd repeats two bytes for nothing.
// This parses messages until `spent` reaches kMaxParsedBytes, and then throws Malformed.
class BoundedParser {
 public:
  explicit BoundedParser(size_t& spent) : spent_(spent), arena_(Options()) {}

  // The message lives as long as the parser.
  template <class Message>
  Message& Parse(std::string_view bytes) {
    current_spent_ = &spent_;
    Spend(bytes.size());
    Message& message = *google::protobuf::Arena::CreateMessage<Message>(&arena_);
    if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      throw Malformed("a message does not parse");
    }
    return message;
  }

  // For memory that the last message gains outside the arena.
  static void Spend(size_t size) {
    if (current_spent_ != nullptr && (*current_spent_ += size) > kMaxParsedBytes) {
      throw Malformed("the chunk's constants take more memory than the format allows");
    }
  }

 private:
  static google::protobuf::ArenaOptions Options() {
    current_spent_ = nullptr;
    google::protobuf::ArenaOptions options;
    options.block_alloc = [](size_t size) {
      Spend(size);
      return operator new(size);
    };
    options.block_dealloc = [](void* block, size_t /*size*/) { operator delete(block); };
    return options;
  }

  // The arena's allocator takes no argument of ours.
  static inline thread_local size_t* current_spent_ = nullptr;

  size_t& spent_;
  google::protobuf::Arena arena_;
};

}  // namespace tailfin::tfin
