#include "agent/sampling/interrupted_code.hpp"

#include <gtest/gtest.h>

namespace tailfin::agent {
namespace {

// For each of the two signals: the context that its handler was given, and what was found there.
struct SeenByHandler {
  const ucontext_t* given = nullptr;
  const ucontext_t* found = nullptr;
};
SeenByHandler seen_by_lower, seen_by_higher;

void NoteContext(int signal, siginfo_t* /*info*/, void* raw_context) {
  const auto* const context = static_cast<const ucontext_t*>(raw_context);
  (signal == SIGUSR1 ? seen_by_lower : seen_by_higher) =
      SeenByHandler{context, &InterruptedCode(*context)};
}

TEST(InterruptedCode, LiesBelowAHandlerThatHasNotBegun) {
  struct sigaction action {};
  action.sa_sigaction = NoteContext;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  sigset_t both;
  sigemptyset(&both);
  for (const int signal : {SIGUSR1, SIGUSR2}) {
    ASSERT_EQ(sigaction(signal, &action, nullptr), 0);
    sigaddset(&both, signal);
  }
  pthread_sigmask(SIG_BLOCK, &both, nullptr);
  raise(SIGUSR1);
  raise(SIGUSR2);
  pthread_sigmask(SIG_UNBLOCK, &both, nullptr);

  ASSERT_NE(seen_by_lower.given, nullptr);
  EXPECT_EQ(seen_by_lower.found, seen_by_lower.given);
  EXPECT_NE(seen_by_higher.given, seen_by_lower.given);
  EXPECT_EQ(seen_by_higher.found, seen_by_lower.given);
}

}  // namespace
}  // namespace tailfin::agent
