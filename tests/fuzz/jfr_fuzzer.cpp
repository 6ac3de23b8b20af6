#include "format/jfr/reader.hpp"
#include "tests/fuzz/exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tailfin::testing::Exercise(tailfin::jfr::Read, {reinterpret_cast<const char*>(data), size});
  return 0;
}
