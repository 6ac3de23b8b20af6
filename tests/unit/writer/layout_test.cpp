// What format/wire/pinned_layout.hpp cannot check as it is compiled.
#include <gtest/gtest.h>

#include <regex>

#include "common/base/file.hpp"
#include "format/wire/pinned_layout.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

TEST(SharedLayout, FramesAndCallAreasKeepTheirBits) {
  using TwoWords = std::array<uint64_t, 2>;
  EXPECT_EQ(std::bit_cast<TwoWords>(wire::Frame::OfMethod(1, 2, 3, wire::FrameKind::kCompiled)),
            (TwoWords{1, 0x0200'0003'0000'0002}));
  EXPECT_EQ(std::bit_cast<TwoWords>(wire::Frame::OfAddress(2, 1)),
            (TwoWords{1, 0x04ff'ffff'0000'0002}));
  EXPECT_EQ(wire::CallArea(0x300, 0x400).word, 0x30a);
}

// The probes of --profile have them as literals. The code for events asks the agent for its own.
TEST(SharedLayout, TheProfilersJavaCodeHasTheSameNumbers) {
  const std::string source =
      ReadWholeFile(SourcePath("agent/jvm/features/profile/java/TailfinProfile.java")).value();
  const auto constant = [&](const std::string& name) {
    std::smatch match;
    const std::regex pattern("static final int " + name + R"( = (\d+)(?: << (\d+))?;)");
    if (!std::regex_search(source, match, pattern)) throw std::runtime_error(name + " is missing");
    return std::stoul(match[1]) << (match[2].matched ? std::stoi(match[2]) : 0);
  };
  EXPECT_EQ(constant("CELLS"), wire::ProfileArea::kCells);
  EXPECT_EQ(constant("CELL_SIZE"), sizeof(wire::ProfileCell));
  EXPECT_EQ(constant("NEXT"), offsetof(wire::ProfileCell, next));
  EXPECT_EQ(constant("KEY"),
            offsetof(wire::ProfileCell, meaning) + offsetof(wire::CellMeaning, key));
  EXPECT_EQ(constant("LESS"), wire::kLess);
  EXPECT_EQ(constant("EQUAL"), wire::kEqual);
  EXPECT_EQ(constant("GREATER"), wire::kGreater);
}

}  // namespace
}  // namespace tailfin::testing
