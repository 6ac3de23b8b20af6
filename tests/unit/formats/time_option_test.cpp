#include "tools/cli/time_option.hpp"

#include <gmock/gmock.h>

#include <cstdlib>

#include "common/base/error.hpp"

namespace tailfin::cli {
namespace {

constexpr model::Nanos kNow = 1'767'323'045 * model::kSecond;  // 2026-01-02T03:04:05Z

class TimeOption : public ::testing::Test {
 protected:
  // Central Europe, spelled out so that the test needs no zone files.
  TimeOption() {
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
  }
  ~TimeOption() override {
    unsetenv("TZ");
    tzset();
  }
};

TEST_F(TimeOption, EverySpellingOfAMomentMeansTheSame) {
  for (const char* text : {"2026-01-02T03:04:00Z",
                           "2026-01-02t03:04z",
                           " 2026-01-02 03:04:00 UTC\r\n",
                           "2026-01-02T04:04:00.000",
                           "2026/1/2 4:04",
                           "20260102T030400Z",
                           "2026-01-02T04:04+01",
                           "2026-01-01 21:34:00 -0530",
                           "2026-01-02 05:04 GMT+2",
                           "04:04",
                           "4:04 AM",
                           "03:04Z",
                           "today 04:04:00",
                           "22:04 -05:00",
                           "1767323040",
                           "@1767323040.0",
                           "1767323040000",
                           "1767323040000000",
                           "1767323040000000000",
                           "5s ago",
                           "5 seconds ago",
                           "-5s",
                           "now - 5s"}) {
    EXPECT_EQ(ParseTime(text, kNow), kNow - 5 * model::kSecond) << text;
  }
}

TEST_F(TimeOption, KeepsFractionsAndKnowsSummerTime) {
  const auto utc = [](const char* text) { return model::FormatUtc(ParseTime(text, kNow)); };
  EXPECT_EQ(utc("2026-07-01 12:00:00,1234567891"), "2026-07-01T10:00:00.123456789Z");
  EXPECT_EQ(utc("2026-01-02"), "2026-01-01T23:00:00.000000000Z");
  EXPECT_EQ(utc("yesterday 12:30 am"), "2025-12-31T23:30:00.000000000Z");
  EXPECT_EQ(utc("2pm"), "2026-01-02T13:00:00.000000000Z");
  EXPECT_EQ(utc("1969-12-31T23:59:59.75Z"), "1969-12-31T23:59:59.750000000Z");
  EXPECT_EQ(FormatTime(kNow), "2026-01-02T04:04:05.000+01:00");
  EXPECT_EQ(ParseTime(FormatTime(kNow)), kNow);
}

TEST_F(TimeOption, ARefusalNamesItsCause) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "not a time"},
           {"soon", "not a time"},
           {"10", "several times"},
           {"5m", "several times"},
           {"01/02/2026", "year first"},
           {"2026-02-30", "no such day"},
           {"25:00", "no such time"},
           {"12:00 CST", "no zone"},
           {"2026-10-25 02:30", "twice or never"},
           {"2026-03-29 02:30", "twice or never"},
           {"9999-01-01", "outside the years"},
           {"99999999999999999999999", "outside the years"},
           {"5 ago", "a unit"}}) {
    const std::string typed = text;
    EXPECT_THAT([&] { ParseTime(typed, kNow); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(cause)))
        << text;
  }
}

}  // namespace
}  // namespace tailfin::cli
