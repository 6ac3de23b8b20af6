#include "agent/jvm/vm/metadata.hpp"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <utility>

namespace tailfin::jvm {

VmLayout vm;  // Every field lies at the start of its object.

namespace {

// As under -Xcheck:jni, there is no fault guard here.
TEST(VmMethod, JudgesAWildPointerWithoutAFault) {
  void* const page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  const auto wild = reinterpret_cast<Address>(page);

  // A method leads to its body, that to its pool, and that to its class, whose pool leads back.
  enum { kMethod, kBody, kPool, kClass, kCurrentPool, kCount };
  std::array<Address, kCount> links{};
  const auto address_of = [&](int link) { return reinterpret_cast<Address>(&links[link]); };
  links = {address_of(kBody), address_of(kPool), address_of(kClass), address_of(kCurrentPool),
           address_of(kClass)};
  const VmMethod method(address_of(kMethod));
  EXPECT_TRUE(method.IsPlausible());

  errno = 0;
  EXPECT_FALSE(VmMethod(wild).IsPlausible());
  EXPECT_EQ(errno, 0);
  for (Address& link : links) {
    const Address right = std::exchange(link, wild);
    EXPECT_FALSE(method.IsPlausible());
    link = right;
  }
  munmap(page, 4096);
}

}  // namespace
}  // namespace tailfin::jvm
