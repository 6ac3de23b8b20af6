// A Tracy zone. A thread stands in for Tracy's viewer: it connects and throws away what it is sent,
// so Tracy's own thread drains and compresses the queue as in real use, and its memory stays warm.
#if __has_include(<tracy/Tracy.hpp>)  // The linter reads this file without Tracy too.
#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <common/TracyProtocol.hpp>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <tracy/Tracy.hpp>

#include "tests/bench/events/batches.hpp"

namespace {

[[noreturn]] void Fail(const char* what) {
  perror(what);
  _exit(1);
}

// As it loads, Tracy listens on every interface and broadcasts; with the rights, it also traces the
// whole machine. This runs earlier, and leaves it neither a network nor rights.
void Isolate(int /*argc*/, char** /*argv*/, char** /*environment*/) {
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) Fail("Tracy needs a network namespace");
  const int any_socket = socket(AF_INET, SOCK_DGRAM, 0);
  ifreq loopback{};
  strcpy(loopback.ifr_name, "lo");
  loopback.ifr_flags = IFF_UP;
  if (ioctl(any_socket, SIOCSIFFLAGS, &loopback) != 0) Fail("cannot bring up loopback");
  close(any_socket);
}
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kIsolate = &Isolate;

void Consume() {
  constexpr uint16_t kTracyPort = 8086;
  const sockaddr_in address{AF_INET, htons(kTracyPort), {htonl(INADDR_LOOPBACK)}, {}};
  const int link = socket(AF_INET, SOCK_STREAM, 0);
  for (int tries = 0;
       connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0; ++tries) {
    if (tries == 1000) Fail("cannot connect to Tracy");
    usleep(10'000);
  }
  const uint32_t version = tracy::ProtocolVersion;
  send(link, tracy::HandshakeShibboleth, sizeof tracy::HandshakeShibboleth, 0);
  send(link, &version, sizeof version, 0);
  while (recv(link, nullptr, 1 << 20, MSG_TRUNC) > 0) {
  }
  Fail("Tracy hung up");
}

}  // namespace

int main() {
  std::thread(Consume).detach();
  while (!TracyIsConnected) usleep(1000);
  std::string name;
  for (int64_t batches = 0; std::cin >> name >> batches;) {
    tailfin::bench::TimeBatches(batches, [](int64_t) { ZoneScopedN("bench.Scope"); });
  }
  _exit(0);  // Tracy would wait for a viewer to take its leave.
}
#endif
