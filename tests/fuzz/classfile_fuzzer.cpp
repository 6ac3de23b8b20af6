#include <cstdio>
#include <cstdlib>

#include "agent/jvm/instrument/classfile/call_probes.hpp"
#include "agent/jvm/instrument/classfile/code.hpp"
#include "tests/unit/classfile/round_trip.hpp"

namespace tailfin::testing {
namespace {

using namespace classfile;

void Expect(std::string_view problem) {
  if (problem.empty()) return;
  fprintf(stderr, "%.*s\n", static_cast<int>(problem.size()), problem.data());
  abort();
}

// A method either is refused or can be read again with its probes.
void AddProbes(std::string_view bytes, bool with_values) {
  std::optional<ClassFile> file = ClassFile::Parse(bytes);
  if (!file) return;
  std::vector<size_t> probed;
  for (size_t index = 0; index < file->methods().size(); ++index) {
    const CallProbes probes{"Hooks", static_cast<int32_t>(index << 12), with_values};
    if (AddCallProbes(*file, file->methods()[index], probes).empty()) probed.push_back(index);
  }
  const std::string written = file->Write();
  std::optional<ClassFile> reread = ClassFile::Parse(written);
  if (!reread) return Expect("the probed class does not parse");
  for (const size_t index : probed) {
    Code code;
    Expect(DecodeCode(*reread, reread->methods()[index], code));
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  Expect(EditAndCompare(bytes, size).difference);
  for (const bool with_values : {false, true}) AddProbes(bytes, with_values);
  return 0;
}

}  // namespace tailfin::testing
