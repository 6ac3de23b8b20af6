// Copying into a record, for the code that fills in events.
#pragma once

#include <cstddef>
#include <cstring>

namespace tailfin::agent {

// The daemon's core was the last to read a block's cache lines, and fetching one back takes as long
// as several events. So writers prefetch this far ahead of their cursor.
inline constexpr size_t kPrefetchDistance = 1024;
inline constexpr size_t kShortText = 64;

// Gives the address behind the value.
template <class T>
[[gnu::always_inline]] inline char* PutBytes(char* at, T value) {
  memcpy(at, &value, sizeof value);
  return at + sizeof value;
}

// Copies with two moves that overlap, because a call of memcpy would cost a third of the event.
// False if the text is longer than kShortText.
[[gnu::always_inline]] inline bool PutShortText(char* at, const char* data, size_t size) {
  const auto put_ends = [=](size_t width) __attribute__((always_inline)) {
    memcpy(at, data, width);
    memcpy(at + size - width, data + size - width, width);
  };
  if (size - 8 <= 8) [[likely]] {
    put_ends(8);
  } else if (size > 16) {
    if (size > kShortText) return false;
    size > 32 ? put_ends(32) : put_ends(16);
  } else if (size >= 4) {
    put_ends(4);
  } else if (size != 0) {
    put_ends(1);
    at[size / 2] = data[size / 2];
  }
  return true;
}

}  // namespace tailfin::agent
