// The test program under a daemon, and the commands that tests give about it.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <boost/json/parse.hpp>

#include "tests/scenario/triggers/shop.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {

namespace json = boost::json;

using Events = std::vector<Event>;

// "METHOD THREAD" for each call, in order of start, with " unfinished" where that holds.
inline Words Calls(const Recording& recording) {
  Events calls = recording.OfType("jdk.MethodTrace");
  std::ranges::sort(calls, {}, &Event::start);
  Words words;
  for (const Event& call : calls) {
    const std::string& method = call.fields.at("method");
    words.push_back(method.substr(method.find_last_of(".:") + 1) + ' ' + call.thread +
                    (call.Number("unfinished") != 0 ? " unfinished" : ""));
  }
  return words;
}

inline Events On(const std::string& thread, Events events) {
  std::erase_if(events, [&](const Event& event) { return event.thread != thread; });
  return events;
}

class ShopTest : public ::testing::Test, public Sandbox {
 protected:
  void Open(bool is_java, const Words& daemon_options = {}, const Words& java_options = {}) {
    MustRun(Words{"daemon", "start"} + daemon_options);
    shop_ = StartShop(*this, is_java, java_options);
    pid_ = shop_->pid_text();
  }

  void Do(const Words& commands) {
    for (const std::string& command : commands) {
      ASSERT_EQ(shop_->Ask(command.find(' ') == command.npos ? command + " 0" : command), "done");
    }
  }
  void Set(const Words& settings) { MustRun(Words{"set", pid_} + settings); }
  void Arm(const Words& trigger) { MustRun(Words{"trigger", pid_} + trigger); }

  json::value List(const Words& options = {}) {
    return json::parse(MustRun(Words{"ls", "--json"} + options));
  }
  json::array Snapshots() { return List().at("snapshots").as_array(); }
  void AwaitSnapshots(size_t count, bool complete = false) {
    WaitUntil("there is a snapshot", [&] {
      const json::array all = Snapshots();
      return all.size() >= count && (!complete || all[count - 1].at("complete").as_bool());
    });
  }
  // By condition.
  std::map<std::string, int64_t> Fired() {
    std::map<std::string, int64_t> counts;
    const json::value list = List();
    for (const json::value& trigger : list.at_pointer("/processes/0/triggers").as_array()) {
      const std::string text(trigger.at("trigger").as_string());
      counts[text.substr(0, text.find(" --"))] = trigger.at("fired").as_int64();
    }
    return counts;
  }
  // "STATE OPEN_CALLS"
  std::string StateOf(const std::string& name) {
    const json::value list = List({"--threads"});
    for (const json::value& thread : list.at_pointer("/processes/0/threads").as_array()) {
      if (thread.at("name").as_string() != name) continue;
      return fmt::format("{} {}", thread.at("state").as_string().c_str(),
                         thread.at("openCalls").as_int64());
    }
    return "not listed";
  }

  Recording Dump(const std::string& snapshot = "") {
    MustRun({"dump", snapshot.empty() ? pid_ : snapshot, "-o", Path("dump.tfin")});
    MustRun({"verify", Path("dump.tfin")});
    return Recording::Load(Path("dump.tfin"));
  }
  Events Await(const std::string& type, const std::string& thread = "") {
    Events events;
    WaitUntil(type + " is recorded", [&] {
      events = Dump().OfType(type);
      return !(thread.empty() ? events : On(thread, events)).empty();
    });
    return events;
  }

  std::string SaveSettings(const std::string& text) {
    ReplaceFile(Path("settings.toml"), text);
    return Path("settings.toml");
  }

  void ExpectRefusal(const Words& command, int status, const std::string& message) {
    const Outcome outcome = Tailfin(command);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, ::testing::HasSubstr(message));
  }

  std::unique_ptr<Child> shop_;
  std::string pid_;
};

class Triggers : public ShopTest, public ::testing::WithParamInterface<std::string> {
 protected:
  static bool IsJava() { return GetParam() == "Java"; }
  void Open(const Words& daemon_options = {}, const Words& java_options = {}) {
    ShopTest::Open(IsJava(), daemon_options, java_options);
  }
};

}  // namespace tailfin::testing
