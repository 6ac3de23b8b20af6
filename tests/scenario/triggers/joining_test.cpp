// Dumps of one live process that overlap, joined in every way.
#include "tests/scenario/triggers/shop_test.hpp"

namespace tailfin::testing {
namespace {

class Joining : public ShopTest {
 protected:
  std::string Save(const std::string& name, const Words& options = {}) {
    MustRun(Words{"dump", pid_, "-o", Path(name)} + options);
    return Path(name);
  }

  Words CallsIn(const Words& files) {
    MustRun(Words{"convert", "-o", Path("joined.tfin")} + files);
    return Calls(Recording::Load(Path("joined.tfin")));
  }

  std::string Cat(const Words& files) {
    ReplaceFile(Path("cat"), RunCommand(Words{"cat"} + files).out);
    return Path("cat");
  }
};

TEST_F(Joining, ACallThatWasOpenAtADumpCountsOnceAndAtItsLongest) {
  Open(false);
  Set({"--trace", "shop::Shop::work,shop::Shop::serve"});
  Do({"work 3", "hang"});
  Await("jdk.MethodTrace", "hanger");
  const Words early{Save("early.tfin"), Save("early.jfr")};
  Do({"work 2"});
  const Words hanging{Save("hanging.tfin"), Save("hanging.jfr")};
  Do({"release", "work 1"});
  const Words late{Save("late.tfin"), Save("late.jfr")};

  const Words while_hanging = CallsIn({hanging[0]});
  const Words all = CallsIn({late[0]});
  ASSERT_THAT(while_hanging, ::testing::Contains("serve hanger unfinished"));
  ASSERT_THAT(all, ::testing::Contains("serve hanger"));
  for (const size_t format : {0, 1}) {
    EXPECT_EQ(CallsIn({early[format], hanging[0]}), while_hanging);
    EXPECT_EQ(CallsIn({Cat({hanging[format], early[format], hanging[format]})}), while_hanging);
    EXPECT_EQ(CallsIn({early[0], hanging[1], late[format]}), all);
    EXPECT_EQ(CallsIn({Cat({late[format], hanging[format], early[format]})}), all);
  }
}

TEST_F(Joining, ReadersCountTheSamplesOfOverlappingDumpsOnce) {
  Open(false, {"--rotate", "50ms"});
  Set({"--cpu", "1ms"});
  Do({"burn 100"});
  const std::string middle = std::to_string(model::Now());
  Do({"burn 100"});
  const std::string first = Save("first.tfin");
  Do({"burn 100"});
  shop_->Finish();
  Await("tailfin.ProcessEnd");
  const std::string second = Save("second.tfin", {"--from", middle});
  const auto events = [&](const std::string& file) {
    return json::parse(MustRun({"summary", "--json", file})).at("events");
  };
  EXPECT_EQ(events(Cat({first, second})), events(Save("all.tfin")));
}

}  // namespace
}  // namespace tailfin::testing
