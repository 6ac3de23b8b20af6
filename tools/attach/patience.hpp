// How long an attach waits for its target, and how.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace tailfin::attach {

inline constexpr std::chrono::seconds kPatience{30};

// Polls at growing intervals; false once patience has run out.
template <class Condition>
bool Await(const Condition& condition) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (auto pause = 100us; !condition(); pause = std::min(pause * 5 / 4, 20'000us)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace tailfin::attach
