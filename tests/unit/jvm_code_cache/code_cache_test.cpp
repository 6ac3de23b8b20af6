// A made-up code cache of one blob. As under -Xcheck:jni, there is no fault guard here.
#include "agent/jvm/vm/java_walker.hpp"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <array>

namespace tailfin::jvm {

VmLayout vm;

namespace {

using hotspot::kNoScope;
using CodeBlob = hotspot::CodeBlob<OwnVm>;

constexpr size_t kPage = 4096;

Address At(const auto& object) { return reinterpret_cast<Address>(&object); }

class CodeCache : public ::testing::Test {
 protected:
  struct Heap {
    Address low, high, map;
    int log2_segment_size;
  };
  struct Blob {
    int is_used = 1, size = sizeof(Blob), zero = 0, pcs_size = 16;
    Address name = 0, debug_data = 0, metadata = 0;
  };

  CodeCache() {
    mprotect(pages_, kPage, PROT_READ | PROT_WRITE);
    vm = {};
    vm.code.heaps = vm.blob.code_begin = vm.nmethod.scopes_begin = kAbsent;
    vm.code.single_heap = static_cast<Place>(At(heap_address_));
    vm.code.high = offsetof(Heap, high);
    vm.code.segment_map = offsetof(Heap, map);
    vm.code.log2_segment_size = offsetof(Heap, log2_segment_size);
    vm.blob.size = offsetof(Blob, size);
    vm.blob.name = offsetof(Blob, name);
    vm.blob.mutable_data = offsetof(Blob, metadata);
    vm.nmethod.immutable_data = offsetof(Blob, debug_data);
    vm.blob.code_offset = vm.blob.relocation_size = vm.nmethod.pcs_offset = offsetof(Blob, zero);
    vm.nmethod.scopes_offset = offsetof(Blob, pcs_size);
  }
  ~CodeCache() override { munmap(pages_, 2 * kPage); }

  CodeBlob Find() const { return CodeBlob::Containing(At(blob_)); }

  char* const pages_ =
      static_cast<char*>(mmap(nullptr, 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const Address wild_ = At(pages_[kPage]);
  Blob blob_;
  uint64_t map_ = 0;
  Heap heap_{At(blob_), At(blob_) + sizeof blob_, At(map_), 7};
  const Address heap_address_ = At(heap_);
};

TEST_F(CodeCache, HasNoBlobWhereItsMapIsYetToGrow) {
  EXPECT_TRUE(Find());
  heap_.map = wild_;
  EXPECT_FALSE(Find());
}

TEST_F(CodeCache, ABlobThatIsBeingBuiltMayHaveAnyName) {
  blob_.name = At("nmethod");
  EXPECT_TRUE(Find().is_compiled_method());
  blob_.name = wild_;
  EXPECT_FALSE(Find().is_compiled_method());
  std::string_view("end").copy(&pages_[kPage - 3], 3);
  blob_.name = wild_ - 3;
  EXPECT_EQ(Find().name(), "end");
}

TEST_F(CodeCache, ABlobThatIsBeingFreedHasNoScopes) {
  // One call with the scope 1, whose record names the first method.
  const std::array<int, 12> debug_data{0, 1, 0, 0, 0x01010000};
  const Address method = 0x1234;
  blob_.debug_data = At(debug_data);
  blob_.metadata = At(method);
  EXPECT_EQ(Find().ScopeOfCall(At(blob_)), 1);
  EXPECT_EQ(Find().ReadScope(1).method, method);
  blob_.metadata = wild_;
  EXPECT_EQ(Find().ReadScope(1).method, 0);
  blob_.debug_data = wild_;
  EXPECT_EQ(Find().ScopeOfCall(At(blob_)), kNoScope);
  EXPECT_EQ(Find().ReadScope(1).method, 0);
}

}  // namespace
}  // namespace tailfin::jvm
