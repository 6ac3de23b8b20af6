#include <gmock/gmock.h>

#include <iterator>
#include <sstream>

#include "common/process/program_name.hpp"
#include "common/process/python/code_objects.hpp"
#include "common/process/selector.hpp"
#include "common/process/symbols/generated_names.hpp"
#include "common/settings/settings.hpp"

namespace tailfin {
namespace {

using namespace ::testing;

std::string NameOf(const std::string& command_line) {
  std::istringstream words(command_line);
  return FindMainArgument({std::istream_iterator<std::string>(words), {}});
}

TEST(ProgramName, IsTheMainClassJarOrScript) {
  EXPECT_EQ(
      NameOf("/opt/jdk/bin/java -Xmx1g -cp a.jar:b --add-opens java.base/x=y com.acme.Shop x"),
      "com.acme.Shop");
  EXPECT_EQ(NameOf("java -Da=b -jar -Xss1m /srv/shop.jar secret"), "shop.jar");
  EXPECT_EQ(NameOf("java -p mods -m shop/com.acme.Shop"), "com.acme.Shop");
  EXPECT_EQ(NameOf("java @classpath org.gradle.WorkerMain 'Executor'"), "org.gradle.WorkerMain");
  EXPECT_EQ(NameOf("python3.14t -X dev -uB /srv/app.py secret"), "app.py");
  EXPECT_EQ(NameOf("python3 -um http.server 0"), "http.server");
  EXPECT_EQ(NameOf("python -Wignore -mflask run"), "flask");
  EXPECT_EQ(NameOf("node -r dotenv/config --inspect server.js"), "server.js");
  EXPECT_EQ(NameOf("bash -eo pipefail build.sh"), "build.sh");
  EXPECT_EQ(NameOf("bash --rcfile secret.sh build.sh"), "build.sh");
  EXPECT_EQ(WithoutTitle("gunicorn: maste"), "gunicorn");
  EXPECT_EQ(NameOf("perl -Mstrict -w job.pl"), "job.pl");
}

TEST(ProgramName, IsNeverAWordThatMayBeASecret) {
  for (const char* command_line :
       {"java @options hunter2", "java @options -m hunter2", "python3 -c code hunter2",
        "python3 -Bc code", "python3 - hunter2", "node -e code", "node --token hunter2 server.js",
        "sh -ec code", "bash -s hunter2", "perl -ne code", "perl -pie", "mysql -p hunter2", "java",
        ""}) {
    EXPECT_EQ(NameOf(command_line), "") << command_line;
  }
}

Selector With(Selector::Part part, const std::string& text) {
  Selector selector;
  selector.Set(part, text);
  return Selector::Parse(selector.Format());
}

TEST(Selector, FitsAsPeopleTypeIt) {
  const ProcessTraits shop{
      7, 1, 5, "com.acme.Shop", "java", {"/system.slice/shop@eu.service/worker"}, "0123abcd"};
  for (const char* name : {"Shop", "java", "com.acme.*", "mail, Shop", "!mail"})
    EXPECT_TRUE(With(Selector::kName, name).Fits(shop)) << name;
  for (const char* name : {"hop", "acme", "*,!java"})
    EXPECT_FALSE(With(Selector::kName, name).Fits(shop)) << name;
  for (const char* unit : {"shop@eu", "shop*.service", "system.slice"})
    EXPECT_TRUE(With(Selector::kUnit, unit).Fits(shop)) << unit;
  EXPECT_FALSE(With(Selector::kUnit, "worker").Fits(shop));
  for (const char* path : {"/", "system.slice/", "/system.slice/shop*"})
    EXPECT_TRUE(With(Selector::kCgroup, path).Fits(shop)) << path;
  EXPECT_FALSE(With(Selector::kCgroup, "/system").Fits(shop));
  EXPECT_TRUE(With(Selector::kContainer, "containerd://0123").Fits(shop));
  EXPECT_FALSE(With(Selector::kContainer, "*").Fits({}));
  EXPECT_TRUE(With(Selector::kName, "a-rather-long-program")
                  .Fits({.name = "a-rather-long-p", .program = "a-rather-long-p"}));
}

TEST(Selector, ChoosesDescendantsAndNotThoseOfALaterProcessWithTheSameId) {
  const std::vector<ProcessTraits> processes{
      {30, 20, 2, "grandchild"}, {20, 10, 2, "child"},     {10, 1, 1, "shop"},
      {10, 1, 8, "later"},       {40, 10, 9, "its child"}, {20, 10, 2, "child, after exec"}};
  EXPECT_THAT(With(Selector::kName, "shop").Choose(processes),
              ElementsAre(true, true, true, false, false, true));
  EXPECT_THAT(With(Selector::kTree, "10").Choose(processes),
              ElementsAre(false, false, false, true, true, false));
}

TEST(Labels, AreTheSameInEverySpellingAndSurviveFormatting) {
  const settings::Labels expected{{"service", "shop"}, {"version", "a=1"}};
  for (const char* options : {"--label service=shop --label 'Version=a=1'",
                              "label=version=a=1,cpu=5ms,label=service=shop",
                              "--label=x=y --label off --label service=shop --label version=a=1 "
                              "--label gone=1 --label gone="}) {
    settings::Settings parsed, again, changed;
    ASSERT_EQ(settings::ApplyOptions(options, parsed), "");
    EXPECT_EQ(parsed.labels, expected) << options;
    settings::ApplyOptions(settings::FormatSettings(parsed), again);
    EXPECT_EQ(again.labels, expected);
    changed.labels = {{"old", "1"}};
    settings::ApplyOptions(settings::FormatChange(changed, parsed), changed);
    EXPECT_EQ(settings::FormatSettings(changed), settings::FormatSettings(parsed));
  }
  settings::Settings refused;
  EXPECT_THAT(settings::ApplyOptions("--label shop", refused), HasSubstr("KEY=VALUE"));
  EXPECT_THAT(settings::ApplyOptions("--label a=" + std::string(600, 'x'), refused),
              HasSubstr("512 bytes"));
}

TEST(ScriptNames, HaveTheirModules) {
  EXPECT_EQ(python::ModuleOfFile("/v/lib/python3.12/site-packages/flask/json/__init__.py"),
            "flask.json");
  EXPECT_EQ(python::ModuleOfFile("/usr/lib/python3.11/concurrent/futures/thread.py"),
            "concurrent.futures.thread");
  EXPECT_EQ(python::ModuleOfFile("/srv/shop/cart.py"), "cart");
  EXPECT_EQ(python::ModuleOfFile("<frozen importlib._bootstrap>"), "importlib._bootstrap");
  for (const char* tier : {"JS:~", "JS:^", "JS:+", "JS:*", "JS:*'", "LazyCompile:*"}) {
    EXPECT_THAT(symbols::ParseGeneratedName(tier + std::string("get total /my app/cart.js:12:5")),
                FieldsAre("cart.get total", "/my app/cart.js", 12, symbols::Language::kJavaScript));
  }
  EXPECT_EQ(symbols::ParseGeneratedName("JS:~ /a/node_modules/express/lib/index.js:3:1").function,
            "express.lib.(anonymous:3)");
  EXPECT_EQ(symbols::ParseGeneratedName("JS:^emit node:events:466:44").function,
            "node:events.emit");
  EXPECT_EQ(symbols::ParseGeneratedName("RegExp:a b:1").function, "RegExp:a b:1");
}

TEST(PythonLines, ATableThatIsCutAnywhereIsNotReadBeyondItsEnd) {
  // Two units on the first line, one 40 lines further, and one with no line.
  const std::string table("\x81\x00\xe8\x50\x01\xf8", 6);
  EXPECT_THAT(python::DecodeLines(11, table, 10),
              ElementsAre(FieldsAre(4, 10), FieldsAre(6, 50), FieldsAre(8, -1)));
  for (const int minor : {9, 10, 11}) {
    for (size_t size = 0; size < table.size(); ++size) {
      const std::vector<char> cut(table.begin(), table.begin() + static_cast<ptrdiff_t>(size));
      EXPECT_TRUE(std::ranges::is_sorted(python::DecodeLines(minor, {cut.data(), size}, 10), {},
                                         &python::LineRange::end));
    }
  }
}

}  // namespace
}  // namespace tailfin
