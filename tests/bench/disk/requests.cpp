// The jittery request workload under Tailfin: real timing, exponential work and skewed keys.
// JfrRequests.java is the same under JFR. It answers each line of input with the number of events
// that it tried to commit and the seconds that this took:
//
//   serve          Four threads serve 100,000 requests each.
//   flood RATE N   One thread replays such events without the work: N million, RATE million a
//   second.
#include <tailfin/tailfin.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

tailfin_type* Define(const char* name, unsigned flags) {
  const tailfin_field fields[] = {
      {"value", TAILFIN_INT64}, {"count", TAILFIN_INT32}, {"name", TAILFIN_STRING}};
  return tailfin_define(name, flags, fields, std::size(fields));
}

struct Event {
  tailfin_type* type;
  uint64_t start;
  std::array<tailfin_value, 3> values;
};

class Worker {
 public:
  explicit Worker(int number) : number_(number), random_(number) {
    for (size_t index = 0; index < names_.size(); ++index) {
      names_[index] = "op/name" + std::to_string(index);
    }
  }

  template <class Commit>
  void Serve(int requests, const Commit& commit) {
    for (int id = 0; id < requests; ++id) {
      const uint64_t request_start = tailfin_now();
      for (int left = Below(4); left > 0; --left) {
        Work(500);
        commit(Draw(cache_, tailfin_now(), 1e6 * std::pow(Uniform(), 4), Below(10) == 0 ? 0 : 1));
      }
      for (int left = Below(3); left > 0; --left) {
        const uint64_t query_start = tailfin_now();
        Work(3000);
        commit(Draw(query_, query_start, std::exp(5 + 5 * Uniform()), Below(50)));
      }
      commit(Draw(request_, request_start, number_ * 1e6 + id, Below(50) == 0 ? 500 : 200));
      Work(1000);
    }
  }

 private:
  double Uniform() { return std::uniform_real_distribution<>()(random_); }
  int Below(int limit) { return static_cast<int>(Uniform() * limit); }

  void Work(int mean_rounds) {
    uint64_t state = 1;
    for (int left = static_cast<int>(-mean_rounds * std::log(1 - Uniform())); left > 0; --left) {
      state = state * 31 + (state >> 7);
    }
    sink_ = state;
  }

  Event Draw(tailfin_type* type, uint64_t start, double value, int count) {
    const std::string& name = names_[static_cast<size_t>(64 * std::pow(Uniform(), 3))];
    return {type,
            start,
            {tailfin_int(static_cast<int64_t>(value)), tailfin_int(count),
             tailfin_text(name.data(), name.size())}};
  }

  int number_;
  std::mt19937_64 random_;
  std::array<std::string, 64> names_;
  volatile uint64_t sink_ = 0;
  tailfin_type* request_ = Define("Request", TAILFIN_DURATION);
  tailfin_type* query_ = Define("Query", TAILFIN_DURATION);
  tailfin_type* cache_ = Define("Cache", 0);
};

void Answer(int64_t events, Clock::time_point since) {
  std::cout << events << ' ' << std::chrono::duration<double>(Clock::now() - since).count() << '\n'
            << std::flush;
}

void Serve() {
  const Clock::time_point start = Clock::now();
  std::atomic<int64_t> total = 0;
  std::vector<std::jthread> workers(4);
  for (int number = 0; std::jthread & worker : workers) {
    worker = std::jthread([&total, number = number++] {
      int64_t events = 0;
      Worker(number).Serve(100'000, [&](const Event& event) {
        tailfin_emit_since(event.type, event.start, event.values.data());
        ++events;
      });
      total += events;
    });
  }
  workers.clear();
  Answer(total, start);
}

// The events keep their fields and, nearly, their durations. They are more than a block on disk
// holds, so the compressor never sees one twice.
void Flood(int64_t millions_a_second, int64_t millions) {
  constexpr int64_t kBatchSize = 1000;
  Worker worker(0);
  std::vector<Event> ages;  // `start` says how long before its commit an event began.
  worker.Serve(20'000, [&](Event event) {
    event.start = tailfin_now() - event.start;
    ages.push_back(event);
  });
  const Clock::time_point start = Clock::now();
  auto next = ages.begin();
  for (int64_t events = 0; events < millions * 1'000'000; events += kBatchSize) {
    while (Clock::now() < start + std::chrono::nanoseconds(events * 1000 / millions_a_second)) {
    }
    const uint64_t now = tailfin_now();
    for (int64_t left = kBatchSize; left > 0; --left) {
      tailfin_emit_since(next->type, now - next->start, next->values.data());
      if (++next == ages.end()) next = ages.begin();
    }
  }
  Answer(millions * 1'000'000, start);
}

}  // namespace

int main() {
  for (std::string order; std::cin >> order;) {
    int64_t rate = 0, millions = 0;
    if (order == "serve") {
      Serve();
    } else if (order == "flood" && std::cin >> rate >> millions && rate > 0) {
      Flood(rate, millions);
    } else {
      return 2;
    }
  }
}
