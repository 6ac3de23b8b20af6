#include "agent/jvm/features/waits/waiting_stacks.hpp"

#include "agent/jvm/features/waits/copied_vm.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "common/walk/hotspot/walker_steps.hpp"
#include "format/wire/link.hpp"
#include "format/wire/waiting_stacks.hpp"

namespace tailfin::jvm {
namespace {

using wire::WaitItem;

class Answer final : public hotspot::FrameSink<CopiedVm> {
 public:
  explicit Answer(std::string_view request) : head_(std::string(request) + '\0'), bytes_(head_) {}

  void AddItem(WaitItem item, std::initializer_list<std::string_view> fields) {
    constexpr size_t kLongestItem = 4096;
    if (bytes_.size() + kLongestItem > wire::kMaxMessageSize || item == WaitItem::kEnd) Send();
    bytes_.append({static_cast<char>(item), '\0'});
    for (const std::string_view field : fields) bytes_.append(SplitAt('\0', field).first) += '\0';
    if (item == WaitItem::kThread) frames_ = 0;
    if (item == WaitItem::kEnd) Send();
  }

  bool Add(hotspot::Method<CopiedVm> method, int bytecode_index, hotspot::FrameKind kind) override {
    const hotspot::Class<CopiedVm> holder = method.holder();
    if (++frames_ > wire::kMaxFrames || holder.name().empty() || method.name().empty())
      return false;
    AddItem(WaitItem::kFrame,
            {holder.name(), holder.is_hidden() ? "1" : "0", method.name(), method.descriptor(),
             std::to_string(bytecode_index >= 0 ? method.Line(bytecode_index) : -1),
             std::to_string(static_cast<int>(kind))});
    return works_;
  }

 private:
  // After a part that the socket has refused, the daemon must get no end.
  void Send() {
    works_ = works_ && agent::SendToDaemon(wire::from_agent::WaitingStacks{bytes_});
    bytes_ = head_;
  }

  const std::string head_;
  std::string bytes_;
  size_t frames_ = 0;
  bool works_ = true;
};

class Walks final : public Feature {
 public:
  void Join(JavaVM* /*java*/, JNIEnv* /*jni*/) override {
    entered_monitor_ = FindVmField("JavaThread::_current_pending_monitor");
    if (entered_monitor_ == kAbsent)
      entered_monitor_ = FindVmField("Thread::_current_pending_monitor");
    has_joined_ = true;
  }
  void Configure(const settings::Settings& /*settings*/) override {}
  void Stop() override {}
  void ForgetParent() override { has_joined_ = false; }

  void Receive(const wire::from_daemon::Message& message) override {
    const auto* const request = std::get_if<wire::from_daemon::WalkWaiting>(&message);
    if (request == nullptr) return;
    auto [number, ids] = SplitAt(' ', request->numbers);
    Answer answer(number);
    for (size_t count = 0; has_joined_ && !ids.empty() && count < wire::kMostThreadsInWalk;
         ++count) {
      Walk(SplitAt(' ', ids).first, answer);
      ids = SplitAt(' ', ids).second;
    }
    answer.AddItem(WaitItem::kEnd, {});
  }

 private:
  // The daemon drops the frames if the thread has run meanwhile.
  void Walk(std::string_view os_id, Answer& answer) const {
    const auto thread = FindThreadByOsId(static_cast<pid_t>(wire::detail::LeadingNumber(os_id)));
    if (!thread) return;
    CopiedVm::Pages pages;
    const CopiedVm copied(pages);
    const bool enters_monitor = hotspot::Load(copied, thread->vm_thread + entered_monitor_) != 0;
    answer.AddItem(WaitItem::kThread,
                   {os_id, std::to_string(thread->id), thread->name, enters_monitor ? "1" : "0"});
    hotspot::JavaWalker<CopiedVm> walker(thread->vm_thread, answer, copied);
    if (walker.HasLeftJava() && !walker.WalkFromAnchor()) answer.AddItem(WaitItem::kTruncated, {});
  }

  Place entered_monitor_ = kAbsent;
  std::atomic<bool> has_joined_{false};  // Its store releases that to the link thread.
};

constinit Walks walks;

}  // namespace

Feature& WaitingStacks() { return walks; }

}  // namespace tailfin::jvm
