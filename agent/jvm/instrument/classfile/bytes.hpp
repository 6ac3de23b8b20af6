// Big-endian numbers, as class files hold them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tailfin::classfile {

// The most that any count, index or code size of a class file can be.
inline constexpr uint32_t kMaxU2 = 0xffff;

// Why something cannot be done, as a clause about the class or method; empty if it can.
using Problem = std::string_view;

// Past the end it gives zeros and remembers, so callers check once.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view Take(size_t size) {
    if (size > rest_.size()) Fail();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  uint8_t U1() { return Number(1); }
  uint16_t U2() { return Number(2); }
  uint32_t U4() { return Number(4); }

  void Fail() {
    ok_ = false;
    rest_.remove_prefix(rest_.size());
  }
  bool ok() const { return ok_; }
  bool IsDone() const { return ok_ && rest_.empty(); }
  std::string_view rest() const { return rest_; }
  // What has been read since rest() gave `earlier`.
  std::string_view Since(std::string_view earlier) const {
    return earlier.substr(0, earlier.size() - rest_.size());
  }

 private:
  uint32_t Number(size_t size) {
    uint32_t number = 0;
    for (const char byte : Take(size)) number = number << 8 | static_cast<uint8_t>(byte);
    return number;
  }

  std::string_view rest_;
  bool ok_ = true;
};

inline void PutU1(std::string& out, uint32_t number) { out += static_cast<char>(number); }
inline void PutU2(std::string& out, uint32_t number) {
  PutU1(out, number >> 8);
  PutU1(out, number);
}
inline void PutU4(std::string& out, uint32_t number) {
  PutU2(out, number >> 16);
  PutU2(out, number);
}

inline void PutAttribute(std::string& out, uint16_t name, std::string_view body) {
  PutU2(out, name);
  PutU4(out, body.size());
  out += body;
}

}  // namespace tailfin::classfile
