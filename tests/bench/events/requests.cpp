// The jittery request workload under Tailfin: real timing, exponential work and skewed keys.
// JfrRequests.java is the same under JFR.
#include <tailfin/tailfin.h>

#include <cmath>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

tailfin_type* Define(const char* name, unsigned flags) {
  const tailfin_field fields[] = {
      {"value", TAILFIN_INT64}, {"count", TAILFIN_INT32}, {"name", TAILFIN_STRING}};
  return tailfin_define(name, flags, fields, std::size(fields));
}

class Worker {
 public:
  explicit Worker(int number) : number_(number), random_(number) {}

  void Serve() {
    for (int id = 0; id < 100'000; ++id) {
      const uint64_t request_start = tailfin_now();
      for (int left = Below(4); left > 0; --left) {
        Work(500);
        Commit(cache_, tailfin_now(), 1e6 * std::pow(Uniform(), 4), Below(10) == 0 ? 0 : 1);
      }
      for (int left = Below(3); left > 0; --left) {
        const uint64_t query_start = tailfin_now();
        Work(3000);
        Commit(query_, query_start, std::exp(5 + 5 * Uniform()), Below(50));
      }
      Commit(request_, request_start, number_ * 1e6 + id, Below(50) == 0 ? 500 : 200);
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

  void Commit(tailfin_type* type, uint64_t start, double value, int count) {
    const std::string name =
        "op/name" + std::to_string(static_cast<int>(64 * std::pow(Uniform(), 3)));
    const tailfin_value values[] = {tailfin_int(static_cast<int64_t>(value)), tailfin_int(count),
                                    tailfin_string(name.c_str())};
    tailfin_emit_since(type, start, values);
  }

  int number_;
  std::mt19937_64 random_;
  volatile uint64_t sink_ = 0;
  tailfin_type* request_ = Define("Request", TAILFIN_DURATION);
  tailfin_type* query_ = Define("Query", TAILFIN_DURATION);
  tailfin_type* cache_ = Define("Cache", 0);
};

}  // namespace

int main() {
  std::vector<std::jthread> workers(4);
  int number = 0;
  for (std::jthread& worker : workers)
    worker = std::jthread([number = number++] { Worker(number).Serve(); });
}
