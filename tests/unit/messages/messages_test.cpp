// Agents and daemons of different versions meet, so these tests spell each message's text out.
#include "format/wire/messages.hpp"

#include <gtest/gtest.h>

namespace tailfin::wire {
namespace {

// Checks that `message` is sent as `text`, and gives what the other side makes of that.
template <class Message>
Message RoundTrip(const Message& message, std::string_view text) {
  EXPECT_EQ(Encode(message), text);
  if constexpr (std::is_constructible_v<from_agent::Message, Message>) {
    return std::get<Message>(from_agent::Decode(text));
  } else {
    return std::get<Message>(from_daemon::Decode(text));
  }
}

TEST(LinkMessages, AnAgentsMessagesKeepTheirWordsAndFields) {
  using namespace from_agent;
  EXPECT_EQ(RoundTrip(Hello{"--cpu 10ms\na notice"}, "hello --cpu 10ms\na notice").status,
            "--cpu 10ms\na notice");
  EXPECT_EQ(RoundTrip(Done{""}, "ok ").status, "");
  EXPECT_EQ(RoundTrip(Refused{"no such method"}, "error no such method").reason, "no such method");
  RoundTrip(WantsPlan{}, "plan");
  RoundTrip(TracesJava{}, "traces-java");
  RoundTrip(JdkEventsStopped{}, "jdk-events");

  const auto launched = RoundTrip(PassiveHello{true, "--cpu 1ms"}, "passive launched --cpu 1ms");
  EXPECT_TRUE(launched.is_launched);
  EXPECT_EQ(launched.status, "--cpu 1ms");
  EXPECT_FALSE(RoundTrip(PassiveHello{false, ""}, "passive attached ").is_launched);

  const auto started = RoundTrip(JdkEventsStarted{1'700'000'000'000'000'001, 5'000'000'000},
                                 "jdk-events 1700000000000000001 5000000000");
  EXPECT_EQ(started.since, 1'700'000'000'000'000'001);
  EXPECT_EQ(started.gc_since, 5'000'000'000);
}

TEST(LinkMessages, TheDaemonsMessagesKeepTheirWordsAndFields) {
  using namespace from_daemon;
  EXPECT_EQ(RoundTrip(Set{"--trace 'a b'"}, "set --trace 'a b'").options, "--trace 'a b'");
  EXPECT_EQ(RoundTrip(Resume{"--cpu 1ms"}, "resume --cpu 1ms").options, "--cpu 1ms");
  EXPECT_EQ(RoundTrip(ListThreads{4711}, "list-threads 4711").os_id, 4711);
  RoundTrip(Detach{}, "detach");
  RoundTrip(ListHeap{}, "list-heap");
  RoundTrip(JdkEventsOpened{}, "jdk-events-open");
}

TEST(LinkMessages, AnUnknownWordIsNoMessage) {
  for (const std::string_view text : {"", " set", "settle down", "okay", "jdk-events-later 1"}) {
    EXPECT_TRUE(std::holds_alternative<std::monostate>(from_agent::Decode(text))) << text;
    EXPECT_TRUE(std::holds_alternative<std::monostate>(from_daemon::Decode(text))) << text;
  }
}

}  // namespace
}  // namespace tailfin::wire
