// JVMTI knows an object only by a tag, and each tag costs about 50 bytes outside the heap. So an
// object has one only from when a reference to it is met until it is visited. HotSpot reports all
// references of one object together, and the one to its class first.
#include "agent/jvm/features/inspection/heap_holders.hpp"

#include "agent/core/agent.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/features/inspection/field_names.hpp"
#include "agent/jvm/features/inspection/holder_tree.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/jvm_imports.hpp"

namespace tailfin::jvm {
namespace {

using Link = HolderTree::Link;
using NodeId = HolderTree::NodeId;

// A class's tag is the negative of its number. An object's has its size, these bits and its node.
constexpr jlong kIsTagged = 1 << 20, kHasRoot = 1 << 21;
constexpr int kSizeShift = 22;
static_assert(HolderTree::kMostNodes <= kIsTagged);

struct KnownClass {
  jclass mirror = nullptr;
  int64_t referent = -1;  // The index of that field, if it is a weak, soft or phantom reference.
};

class HeapWalk {
 public:
  HeapWalk(jvmtiEnv* jvmti, JNIEnv* jni) : jvmti_(jvmti), jni_(jni) {
    jclass reference = jni->FindClass("java/lang/ref/Reference");
    jni->ExceptionClear();
    for (jclass mirror : ListClasses(jvmti, jni)) {
      jvmti->SetTag(mirror, -std::ssize(classes_));
      KnownClass& known = classes_.emplace_back(KnownClass{mirror});
      if (reference == nullptr || jni->IsAssignableFrom(mirror, reference) == JNI_FALSE) continue;
      const std::vector<std::string> fields = ListFieldsOfWalk(jvmti, jni, mirror);
      known.referent = std::ranges::find(fields, "referent") - fields.begin();
    }
  }

  void Run(agent::EventType& type, wire::Ticks time) {
    jvmtiHeapCallbacks callbacks{};
    callbacks.heap_reference_callback =
        [](jvmtiHeapReferenceKind kind, const jvmtiHeapReferenceInfo* info, jlong class_tag,
           jlong referrer_class_tag, jlong size, jlong* tag, jlong* referrer_tag, jint /*length*/,
           void* self) -> jint {
      const bool follows = static_cast<HeapWalk*>(self)->Meet(
          {kind, info, static_cast<uint32_t>(-std::min<jlong>(class_tag, 0)),
           static_cast<uint32_t>(-std::min<jlong>(referrer_class_tag, 0)), size, tag,
           referrer_tag});
      return follows ? JVMTI_VISIT_OBJECTS : 0;
    };
    jvmti_->FollowReferences(0, nullptr, nullptr, &callbacks, this);
    for (const NodeId holder : tree_.FindHolders()) Record(type, time, holder);
    if (untagged_ == HolderTree::kTop) return;
    agent::RecordNotice(
        "the sizes of the holders are rough, since exact ones would take too much memory");
  }

 private:
  struct Reference {
    jvmtiHeapReferenceKind kind;
    const jvmtiHeapReferenceInfo* info;
    uint32_t klass, referrer_class;
    jlong size;
    jlong* tag;
    jlong* referrer_tag;  // Null for a root.
  };

  static Link LinkOf(const Reference& reference) {
    const auto of_class = [&] {
      return static_cast<uint32_t>(-std::min<jlong>(*reference.referrer_tag, 0));
    };
    switch (reference.kind) {
      case JVMTI_HEAP_REFERENCE_FIELD:
        return {Link::kField, reference.referrer_class,
                static_cast<uint64_t>(reference.info->field.index)};
      case JVMTI_HEAP_REFERENCE_ARRAY_ELEMENT:
        return {Link::kElement, reference.referrer_class};
      case JVMTI_HEAP_REFERENCE_STATIC_FIELD:
        return {Link::kStaticField, of_class(), static_cast<uint64_t>(reference.info->field.index)};
      case JVMTI_HEAP_REFERENCE_STACK_LOCAL:
        return {Link::kLocal, 0, reinterpret_cast<uint64_t>(reference.info->stack_local.method)};
      case JVMTI_HEAP_REFERENCE_THREAD:
        return {Link::kThread};
      default:
        return reference.referrer_tag != nullptr ? Link{Link::kClass, of_class()}
                                                 : Link{Link::kNative};
    }
  }

  void Visit(jlong& tag) {
    if (tag < 0) return;
    visited_ = tag != 0 ? tag % kIsTagged : untagged_;
    if (tag == 0) return;
    tree_.Count(visited_, tag >> kSizeShift);
    if ((tag & kHasRoot) != 0) return;
    tag = 0;
    --tags_;
  }

  bool Meet(const Reference& reference) {
    if (reference.kind == JVMTI_HEAP_REFERENCE_CLASS) return Visit(*reference.referrer_tag), true;
    const Link link = LinkOf(reference);
    if (link.kind == Link::kField && std::cmp_equal(link.place, classes_[link.holder].referent))
      return false;
    const bool is_root = link.kind > Link::kElement;
    jlong& tag = *reference.tag;
    if (tag > 0 && (tag & kHasRoot) != 0)
      tree_.OfferParent(tag % kIsTagged, is_root ? HolderTree::kTop : visited_, link);
    if (tag != 0) return true;
    const NodeId node = is_root ? tree_.AddRoot(reference.klass, link)
                                : tree_.Follow(visited_, reference.klass, link);
    // The object that is met last is visited first, so the last path is a good guess for it.
    if (tags_ >= most_tags_ && !is_root) return tree_.Count(untagged_ = node, reference.size), true;
    tag = reference.size << kSizeShift | (is_root ? kHasRoot : 0) | kIsTagged | node;
    ++tags_;
    return true;
  }

  std::string NameOf(jclass mirror) const {
    std::string name = mirror != nullptr ? InternalName(jvmti_, mirror) : "?";
    const size_t dimensions = name.find_first_not_of('[');
    if (dimensions != 0 && dimensions != std::string::npos) {
      constexpr std::array kPrimitives{"boolean", "byte", "char",  "short",
                                       "int",     "long", "float", "double"};
      const size_t primitive = std::string_view("ZBCSIJFD").find(name[dimensions]);
      name = primitive < kPrimitives.size()
                 ? kPrimitives[primitive]
                 : name.substr(dimensions + 1, name.size() - dimensions - 2);
      for (size_t count = 0; count < dimensions; ++count) name += "[]";
    }
    std::ranges::replace(name, '/', '.');
    return name;
  }

  std::string Describe(const Link& link) const {
    if (link.kind == Link::kThread) return "a thread";
    if (link.kind == Link::kNative) return "the JVM or native code";
    jclass holder = classes_[link.holder].mirror;
    if (link.kind == Link::kElement) return NameOf(holder);
    if (link.kind == Link::kClass) return "the class " + NameOf(holder);
    if (link.kind == Link::kLocal) {
      auto* const method = reinterpret_cast<jmethodID>(link.place);
      JvmtiResult<char> name(jvmti_);
      if (method == nullptr ||
          jvmti_->GetMethodDeclaringClass(method, &holder) != JVMTI_ERROR_NONE ||
          jvmti_->GetMethodName(method, name.out(), nullptr, nullptr) != JVMTI_ERROR_NONE) {
        return "a local variable";
      }
      return "a local variable of " + NameOf(holder) + '.' + name.get();
    }
    const std::vector<std::string> fields =
        holder != nullptr ? ListFieldsOfWalk(jvmti_, jni_, holder) : std::vector<std::string>();
    return NameOf(holder) + '.' + (link.place < fields.size() ? fields[link.place] : "?");
  }

  void Record(agent::EventType& type, wire::Ticks time, NodeId holder) const {
    const LocalFrame references(jni_);
    // The entries of the JDK's collections say nothing about what is in them.
    NodeId last = holder;
    while (NameOf(classes_[tree_[last].klass].mirror).starts_with("java.util.") &&
           tree_[last].heaviest != HolderTree::kTop) {
      last = tree_[last].heaviest;
    }
    std::string path, root;
    for (NodeId node = last; node != HolderTree::kTop; node = tree_[node].parent) {
      root = Describe(tree_[node].link);
      path.insert(0, path.empty() ? root : root + " > ");
    }
    const std::string name = NameOf(classes_[tree_[last].klass].mirror);
    agent::Writer writer;
    if (!writer) return;
    const agent::Value values[] = {agent::Text(root),
                                   agent::Text(path),
                                   agent::Text(name),
                                   agent::Number(tree_[last].objects),
                                   agent::Number(tree_[holder].bytes),
                                   agent::Number(tree_[HolderTree::kTop].bytes)};
    writer.Emit(type, {time}, values);
  }

  jvmtiEnv* const jvmti_;
  JNIEnv* const jni_;
  std::vector<KnownClass> classes_{1};  // One that loads meanwhile has the number 0.
  HolderTree tree_;
  NodeId visited_ = HolderTree::kTop;
  NodeId untagged_ = HolderTree::kTop;
  int64_t tags_ = 0;
  const int64_t most_tags_ = std::clamp<int64_t>(AskLargestHeap() / 512, 1 << 20, 1 << 24);
};

}  // namespace

void RecordHolders(jvmtiEnv* jvmti, JNIEnv* jni) {
  using wire::FieldKind;
  const agent::Stream* const stream = agent::Stream::Live();
  agent::EventType* const type =
      agent::RegisterType({"tailfin.HeapHolder", "Path That Holds Objects"},
                          {{"root", FieldKind::kString},
                           {"path", FieldKind::kString},
                           {"objectClass", FieldKind::kString},
                           {"objects", FieldKind::kLong},
                           {"size", FieldKind::kLong, wire::Unit::kBytes},
                           {"reachable", FieldKind::kLong, wire::Unit::kBytes}});
  if (stream == nullptr || type == nullptr) return;
  jvmtiCapabilities capabilities{};
  capabilities.can_tag_objects = 1;
  if (jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE) {
    return agent::RecordNotice("the holders are not known: this JVM lets no agent walk its heap");
  }
  const wire::Ticks start = stream->Now();
  const LocalFrame references(jni);
  HeapWalk(jvmti, jni).Run(*type, start);
}

}  // namespace tailfin::jvm
