#include "tools/cli/gate.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Check final : public Verb {
 public:
  void Declare(Options options) override {
    input_.Declare(options);
    gate_.Declare(options);
    options.SetExamples(
        "  tailfin check app.tfin --fail-if 'p99(Svc.handle) > 50ms' 'count(app.Retry) > 0'\n\n"
        "Rules:\n"
        "  cpu > 30s           cpu(Parser.*) > 2s   likewise wall, lock, alloc and leaks\n"
        "  gc > 2s             max(gc) > 200ms      heap > 1G\n"
        "  share(Json.*) > 20%                      of all CPU time\n"
        "  p99(Svc.handle) > 50ms                   likewise any percentile, mean and max\n"
        "  count(app.Retry) > 0                     dropped > 0\n"
        "  problems > 0                             that `tailfin explain` finds");
  }

  int Run() override {
    gate_.Prepare();
    analysis::Dictionary dictionary;
    analysis::Evidence evidence(input_.path(), dictionary);
    gate_.Read(input_, evidence);
    return gate_.Publish(gate_.Judge({}, {&evidence}, input_));
  }

 private:
  Input input_;
  Gate gate_{false};
};

const Registration<Check> kCheck({"check", Group::kReading, 80,
                                  "Fail a build if a recording breaks a rule"});

}  // namespace
}  // namespace tailfin::cli
