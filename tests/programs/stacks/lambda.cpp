// A lambda that is inlined by way of a template, in a function that is local to its file.
#include <cstdint>

namespace shapes {
namespace {

template <class Work>
[[gnu::always_inline]] inline uint64_t Apply(const Work& work) {
  return work();
}

struct Square {
  [[gnu::noinline]] static uint64_t Area(uint64_t side) {
    return Apply([&] {
      asm volatile("imul %0, %0" : "+r"(side));
      return side;
    });
  }
};

}  // namespace
}  // namespace shapes

extern "C" uint64_t area(uint64_t side) { return shapes::Square::Area(side); }
