#include "format/tfin/record.hpp"
#include "tests/fuzz/exercise.hpp"
#include "tests/fuzz/unpacked_tfin.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tailfin;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  testing::Exercise(
      tfin::Read, bytes.starts_with(tfin::kMarker) ? std::string(bytes) : testing::PackTfin(bytes));
  return 0;
}
