#include "agent/core/traced_methods.hpp"

#include <bit>
#include <map>
#include <mutex>
#include <tuple>

#include "agent/core/agent.hpp"
#include "agent/core/calls.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/core/triggers.hpp"

namespace tailfin::agent {

constinit std::atomic<TracedMethod**> detail::traced_methods{nullptr};
constinit std::atomic<wire::Ticks> detail::shortest_call{0};

namespace {

settings::MethodName NameOf(const TracedMethod& method) {
  return {method.language, method.holder, method.name};
}

// The table doubles. The old one stays, since a probe may still be reading it.
void MakeRoomFor(uint32_t number) {
  if (!std::has_single_bit(number)) return;
  auto** const larger = new TracedMethod*[2 * number];
  if (number == 1) {
    larger[0] = new TracedMethod{};
  } else {
    std::copy_n(detail::traced_methods.load(), number, larger);
  }
  detail::traced_methods = larger;
}

class MethodTable {
 public:
  TracedMethod* Define(const settings::MethodName& name, std::string_view descriptor,
                       uint32_t modifiers) {
    const bool is_java = name.language == settings::Language::kJava;
    const std::string holder =
        is_java ? settings::NormalizeJava(name.holder) : std::string(name.holder);
    const std::lock_guard lock(mutex_);
    if (const auto known = by_name_.find({holder, name.name, descriptor});
        known != by_name_.end()) {
      return known->second;
    }
    if (count == wire::kMaxTracedMethods) return nullptr;
    auto* const method = new TracedMethod{.number = count + 1,
                                          .language = name.language,
                                          .holder = holder,
                                          .name = std::string(name.name),
                                          .descriptor = std::string(descriptor),
                                          .modifiers = modifiers};
    const auto sibling = by_name_.lower_bound({holder, {}, {}});
    const bool has_sibling = sibling != by_name_.end() && sibling->second->holder == holder;
    method->holder_number = has_sibling ? sibling->second->holder_number : method->number;
    method->holder_tag = has_sibling ? sibling->second->holder_tag : new Tag{0};
    method->roles = RolesOf(*method);
    MakeRoomFor(method->number);
    detail::traced_methods.load()[method->number] = method;
    ++count;
    return Index(method);
  }

  TracedMethod* Index(TracedMethod* method) {
    return by_name_[{method->holder, method->name, method->descriptor}] = method;
  }

  void Follow(const settings::Settings& settings) {
    const std::lock_guard lock(mutex_);
    settings_ = settings;
    for (const auto& [name, method] : by_name_) method->roles = RolesOf(*method);
  }

  // Atomic only for a forked child, which must find every method below it whole.
  static constinit inline std::atomic<uint32_t> count{0};

 private:
  uint32_t RolesOf(const TracedMethod& method) const {
    const settings::Spellings spellings(NameOf(method));
    uint32_t roles = TriggersOf(spellings);
    if (!OnlyCountCalls(roles) || spellings.Fit(settings_.trace)) {
      roles |= TracedMethod::kRecorded;
      if (settings_.values) roles |= TracedMethod::kWithValues;
      if (settings_.callers) roles |= TracedMethod::kWithCallers;
    }
    return spellings.Fit(settings_.within) ? roles | TracedMethod::kWithin : roles;
  }

  std::mutex mutex_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, TracedMethod*>
      by_name_;
  settings::Settings settings_;
};

// Made before any probe is placed, and again in a forked child while that has one thread.
constinit MethodTable* table = nullptr;

class Tracing final : public Component {
 public:
  void Configure(const settings::Settings& settings) override {
    Stream& stream = *Stream::Live();
    if (table == nullptr) table = new MethodTable;
    detail::recent_stream = &stream;
    if (!settings.trace.empty() && stream.layout().Open(wire::Area::kCalls, 0, 1) == nullptr) {
      Fail(DescribeLackOfMemory("--trace"));
    }
    detail::shortest_call = stream.TicksIn(settings.over);
    ArmTriggers(stream, settings);
    SelectEvents(settings.events);
    table->Follow(settings);
    SelectThreads(stream, settings);
    // Nothing else could ever resume them.
    const bool can_resume = std::ranges::any_of(settings.triggers, [](const auto& trigger) {
      return (trigger.actions & (settings::kSuspendThread | settings::kResumeThread)) != 0;
    });
    if (can_resume) return;
    stream.layout().ForEachSlot(
        [](wire::ThreadSlot& slot) { slot.state &= ~wire::ThreadSlot::kSuspended; });
  }

  void Stop() override { table->Follow({}); }
  void Tick() override { RecheckThreads(*Stream::Live()); }

  void ForgetParent() override {
    detail::recent_stream = nullptr;
    table = new MethodTable;
    for (uint32_t number = 1; number <= MethodTable::count; ++number) {
      table->Index(&TracedMethodAt(number));
    }
  }
};

constinit Tracing tracing;

}  // namespace

TracedMethod* DefineTracedMethod(const settings::MethodName& name, std::string_view descriptor,
                                 uint32_t modifiers) {
  return table->Define(name, descriptor, modifiers);
}

Component& TracedMethods() { return tracing; }

}  // namespace tailfin::agent
