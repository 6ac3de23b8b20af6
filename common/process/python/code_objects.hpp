// The names and lines of Python's code objects, kept from one stack to the next.
#pragma once

#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "common/process/python/known_calls.hpp"
#include "common/process/python/objects.hpp"
#include "common/process/symbols/source_frame.hpp"

namespace tailfin::python {

// "shop.cart" for ".../site-packages/shop/cart.py". Outside the library's folders it is the file's
// own name, since nothing tells where its package begins.
std::string ModuleOfFile(std::string_view path);

// The line of the bytecode before `end`; -1 if it has none.
struct LineRange {
  uint32_t end;
  int32_t line;
  bool operator==(const LineRange&) const = default;
};
std::vector<LineRange> DecodeLines(int minor, std::string_view table, int32_t first_line);

class CodeObject {
 public:
  // `offset` counts bytes of bytecode. It is negative before the first instruction.
  bool Holds(int64_t offset) const;
  bool ReturnsAt(int64_t offset) const;
  const std::shared_ptr<const symbols::SourceFrame>& FrameAt(int64_t offset);
  // The interpreter has code of its own, which it puts below a call of `__init__`.
  bool is_hidden() const { return file_ == "__init__"; }
  bool starts_thread() const {
    return name_.ends_with("._bootstrap") && name_.starts_with("threading.");
  }

 private:
  friend class CodeObjects;

  std::array<uint64_t, 4> identity_ = {};  // An address may be another object's later.
  uint64_t checked_in_ = 0;
  std::string name_, file_;
  int32_t first_line_ = 0;
  size_t size_ = SIZE_MAX;
  std::vector<LineRange> lines_;
  std::vector<uint32_t> returns_;
  std::map<int32_t, std::shared_ptr<const symbols::SourceFrame>> frames_;  // By line.
};

class CodeObjects {
 public:
  explicit CodeObjects(const Objects& objects) : objects_(objects) {}

  // Before each stack. The results of Find last until the next call.
  void BeginStack();
  // Null if there is no code object. With `is_in_use`, the caller knows that the object which was
  // last found at that address has not been freed.
  CodeObject* Find(Address address, bool is_in_use);
  KnownCalls& calls() { return calls_; }

 private:
  const Objects& objects_;
  Address code_type_ = 0;
  std::unordered_map<Address, CodeObject> known_;
  KnownCalls calls_;
  size_t bytes_ = 0;
  uint64_t stacks_ = 0;
};

}  // namespace tailfin::python
