// A class's record is found by the address of its Klass, in a sparse array. A class that is loaded
// where an unloaded one was takes over the record, under a new id, before any of its code runs.
// The other records belong to a loader and are freed some time after it has been collected.
//
// Writers take no lock. They read only the records of a class that is in use, and those do not
// change: whoever made the class usable did so after its record was complete.
#include "agent/jvm/vm/class_table.hpp"

#include <mutex>
#include <unordered_map>
#include <utility>
#include <vector>

#include "agent/jvm/vm/feature.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/stack_chunk.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"
#include "agent/platform/growing.hpp"
#include "common/settings/address_space.hpp"

namespace tailfin::jvm {
namespace {

using agent::Tag;
using agent::Writer;
using wire::Artifact;
using wire::TraceId;

struct Loader;
struct Package;

struct ClassRecord {
  std::atomic<Package*> package;  // Null if unused. Enter's release pairs with FindClass's acquire.
  TraceId id;
  Tag tag;
  // Among the classes of its loader.
  ClassRecord* next;
  ClassRecord** link_to_this;
};

struct Module {
  TraceId id;
  std::string name;
  Module* next;
  Tag tag{0};
};

// A loader's packages form a search tree, which their hashes keep shallow.
struct Package {
  TraceId id;
  uint64_t name_hash;
  Loader* loader;
  Module* module;  // Null before JDK 9.
  Package* children[2] = {};
  Tag tag{0};
};

struct Loader {
  TraceId id;
  std::string name;
  std::string type_name;
  jweak object = nullptr;
  int pins = 0;
  bool is_collected = false;  // Only the one thread that sweeps touches it.
  ClassRecord* classes = nullptr;
  Package* packages = nullptr;
  Module* modules = nullptr;
  Tag tag{0};
};

// In the id of jdk.jfr.Event and of its subclasses. It lies above every count.
constexpr TraceId kEventClassBit = TraceId{1} << 45;

// No two classes start within one InstanceKlass of each other, so that is the array's stride.
constexpr size_t kRecordsInLeaf = 1 << 10;
constexpr size_t kLeavesInBranch = 1 << 14;
constexpr size_t kRecordsInBranch = kRecordsInLeaf * kLeavesInBranch;
using RecordLeaf = agent::Lazy<std::array<ClassRecord, kRecordsInLeaf>>;
using RecordBranch = agent::Lazy<std::array<RecordLeaf, kLeavesInBranch>>;
constinit agent::Lazy<
    std::array<RecordBranch, (size_t{1} << kAddressBits) / 256 / kRecordsInBranch>>
    branches;

// Guards all records against other changes. No JNI or JVMTI call is made under it.
constinit std::mutex mutex;
struct {
  TraceId loader, module, package, klass;
} last_id;
Loader* boot_loader;
// The others, by identity hash.
using LoaderMap = std::unordered_multimap<jint, Loader*>;
LoaderMap* loaders;
constexpr size_t kFirstSweepAt = 16;
size_t next_sweep_at = kFirstSweepAt;

jfieldID loader_name_field;
jfieldID module_name_field;

uint64_t Mix(uint64_t value) {
  value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
  return (value ^ value >> 29) * 0xbf58476d1ce4e5b9 ^ value >> 32;
}

uint64_t Hash(std::string_view text) { return std::hash<std::string_view>()(text); }

size_t RecordIndex(VmClass klass) { return klass.address() / vm.klass.instance_size; }

ClassRecord* FindClass(VmClass klass) {
  const size_t index = RecordIndex(klass);
  auto* const branch = (*branches.get())[index / kRecordsInBranch].get();
  if (branch == nullptr) return nullptr;
  auto* const leaf = (*branch)[index / kRecordsInLeaf % kLeavesInBranch].get();
  if (leaf == nullptr) return nullptr;
  ClassRecord& record = (*leaf)[index % kRecordsInLeaf];
  return record.package.load(std::memory_order_acquire) != nullptr ? &record : nullptr;
}

void Unlink(ClassRecord& record) {
  record.package.store(nullptr, std::memory_order_relaxed);
  *record.link_to_this = record.next;
  if (record.next != nullptr) record.next->link_to_this = record.link_to_this;
}

void FreePackages(Package* package) {
  if (package == nullptr) return;
  for (Package* const child : package->children) FreePackages(child);
  delete package;
}

void Free(Loader* loader) {
  while (loader->classes != nullptr) Unlink(*loader->classes);
  FreePackages(loader->packages);
  while (loader->modules != nullptr) delete std::exchange(loader->modules, loader->modules->next);
  delete loader;
}

// Their records stay until they are unpinned, so the VM can be asked about them without the lock.
std::vector<Loader*> Pin(std::pair<LoaderMap::iterator, LoaderMap::iterator> range) {
  std::vector<Loader*> pinned;
  for (auto entry = range.first; entry != range.second; ++entry) {
    ++entry->second->pins;
    pinned.push_back(entry->second);
  }
  return pinned;
}

// Runs when the number of loaders has doubled, so its cost per loader is constant.
void FreeCollectedLoaders(JNIEnv* jni) {
  std::unique_lock lock(mutex);
  if (loaders->size() < next_sweep_at) return;
  next_sweep_at = SIZE_MAX;
  const std::vector<Loader*> pinned = Pin({loaders->begin(), loaders->end()});
  lock.unlock();
  for (Loader* const loader : pinned)
    loader->is_collected = jni->IsSameObject(loader->object, nullptr);
  std::vector<jweak> references;
  lock.lock();
  for (Loader* const loader : pinned) --loader->pins;
  std::erase_if(*loaders, [&](const auto& entry) {
    if (!entry.second->is_collected || entry.second->pins != 0) return false;
    references.push_back(entry.second->object);
    Free(entry.second);
    return true;
  });
  next_sweep_at = 2 * loaders->size() + kFirstSweepAt;
  lock.unlock();
  for (jweak reference : references) jni->DeleteWeakGlobalRef(reference);
}

Loader* FindLoader(JNIEnv* jni, jobject object, jint hash) {
  std::unique_lock lock(mutex);
  const std::vector<Loader*> pinned = Pin(loaders->equal_range(hash));
  lock.unlock();
  const auto found = std::ranges::find_if(
      pinned, [&](const Loader* loader) { return jni->IsSameObject(loader->object, object); });
  lock.lock();
  for (Loader* const loader : pinned) --loader->pins;
  return found != pinned.end() ? *found : nullptr;
}

// If two threads meet a new loader at once, it has two records and two ids. That is rare, and
// better than holding the lock in a call at which a debugger may suspend the thread.
Loader* LoaderOf(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass) {
  jobject object = nullptr;
  if (jvmti->GetClassLoader(klass, &object) != JVMTI_ERROR_NONE) return nullptr;
  if (object == nullptr) return boot_loader;
  const VmClass type = KlassOf(jni, jni->GetObjectClass(object));
  // Giving an object its identity hash changes the hashes that the thread draws later, and with
  // them the order of a program's hash tables. Only the JDK's own loaders have none by now.
  jint hash = 0;
  if (!type.name().starts_with("jdk/internal/loader/ClassLoaders$") &&
      !type.name().starts_with("sun/misc/Launcher$")) {
    jvmti->GetObjectHashCode(object, &hash);
  }
  if (Loader* const known = FindLoader(jni, object, hash)) return known;

  FreeCollectedLoaders(jni);
  std::string name = ReadStringField(jni, object, loader_name_field);
  std::string type_name(type.name());
  jweak reference = jni->NewWeakGlobalRef(object);
  if (reference == nullptr) return jni->ExceptionClear(), nullptr;
  const std::lock_guard lock(mutex);
  auto* const loader =
      new Loader{++last_id.loader, std::move(name), std::move(type_name), reference};
  loaders->emplace(hash, loader);
  return loader;
}

// Within a loader, a module is known by its name.
Module* ModuleOf(JNIEnv* jni, jclass klass, Loader& loader) {
  jobject object = module_name_field != nullptr ? jni->GetModule(klass) : nullptr;
  if (object == nullptr) return nullptr;
  std::string name = ReadStringField(jni, object, module_name_field);
  const std::lock_guard lock(mutex);
  for (Module* module = loader.modules; module != nullptr; module = module->next) {
    if (module->name == name) return module;
  }
  return loader.modules = new Module{++last_id.module, std::move(name), loader.modules};
}

Package*& PackagePlace(Loader& loader, uint64_t name_hash) {
  Package** place = &loader.packages;
  while (*place != nullptr && (*place)->name_hash != name_hash) {
    place = &(*place)->children[name_hash > (*place)->name_hash ? 1 : 0];
  }
  return *place;
}

Package* PackageOf(JNIEnv* jni, jclass klass, Loader& loader, std::string_view name) {
  const uint64_t hash = Hash(name);
  if (const std::lock_guard lock(mutex); Package* const known = PackagePlace(loader, hash)) {
    return known;
  }
  Module* const module = ModuleOf(jni, klass, loader);
  const std::lock_guard lock(mutex);
  Package*& place = PackagePlace(loader, hash);
  if (place == nullptr) place = new Package{++last_id.package, hash, &loader, module};
  return place;
}

bool ExtendsEvent(VmClass klass) {
  while (klass.address() != 0 && klass.name() != "jdk/jfr/Event") klass = klass.super();
  return klass.address() != 0;
}

void Enter(VmClass klass, Package& package) {
  const std::lock_guard lock(mutex);
  const size_t index = RecordIndex(klass);
  auto* const branch = (*branches.get())[index / kRecordsInBranch].Ensure();
  if (branch == nullptr) return;
  auto* const leaf = (*branch)[index / kRecordsInLeaf % kLeavesInBranch].Ensure();
  if (leaf == nullptr) return;
  ClassRecord& record = (*leaf)[index % kRecordsInLeaf];
  if (record.package != nullptr) Unlink(record);
  record.id = ++last_id.klass | (ExtendsEvent(klass) ? kEventClassBit : 0);
  record.tag.store(0, std::memory_order_relaxed);
  record.link_to_this = &package.loader->classes;
  record.next = std::exchange(package.loader->classes, &record);
  if (record.next != nullptr) record.next->link_to_this = &record.next;
  record.package.store(&package, std::memory_order_release);
}

void Track(jvmtiEnv* jvmti, JNIEnv* jni, jclass mirror, bool is_new) {
  const LocalFrame references(jni);
  const VmClass klass = KlassOf(jni, mirror);
  if (klass.address() == 0 || (!is_new && FindClass(klass) != nullptr)) return;
  if (Loader* const loader = LoaderOf(jvmti, jni, mirror)) {
    if (loader == boot_loader) NoteBootClass(jni, mirror, klass);
    Package* const package = PackageOf(jni, mirror, *loader, klass.package_name());
    if (package != nullptr) Enter(klass, *package);
  }
  ForEachFeature([&](Feature& feature) { feature.OnClassPrepared(jvmti, jni, mirror, klass); });
}

TraceId UseLoader(Writer& writer, Loader& loader) {
  writer.Use(loader.tag, [&] {
    writer.Define(Artifact::kClassLoader, loader.id, {}, {loader.name, loader.type_name});
  });
  return loader.id;
}

TraceId UseModule(Writer& writer, Module* module, Loader& loader) {
  if (module == nullptr) return 0;
  writer.Use(module->tag, [&] {
    writer.Define(Artifact::kModule, module->id, {UseLoader(writer, loader)}, {module->name});
  });
  return module->id;
}

TraceId UsePackage(Writer& writer, Package& package, std::string_view name) {
  writer.Use(package.tag, [&] {
    const TraceId module = UseModule(writer, package.module, *package.loader);
    writer.Define(Artifact::kPackage, package.id, {module}, {name});
  });
  return package.id;
}

// Gives an id to a class that has no record. The id lies above every counted id, and leaves room
// for a method's.
TraceId DerivedId(VmClass klass) {
  constexpr TraceId kDerived = TraceId{1} << 46;
  return kDerived | Mix(klass.address() ^ Hash(klass.name())) % kDerived;
}

}  // namespace

// The VM keeps the Klass pointer in a field of the Class object that has no name.
VmClass KlassOf(JNIEnv* jni, jclass klass) {
  return VmClass(ReadLongAt(jni, klass, Load<int>(vm.klass.in_mirror)));
}

bool IsEventClass(VmClass klass) {
  const ClassRecord* const record = FindClass(klass);
  return record != nullptr && (record->id & kEventClassBit) != 0;
}

bool InitializeClassTable(JNIEnv* jni) {
  if (vm.version > 8) {
    loader_name_field = FindField(jni, "java/lang/ClassLoader", "name", "Ljava/lang/String;");
    module_name_field = FindField(jni, "java/lang/Module", "name", "Ljava/lang/String;");
  }
  boot_loader = new Loader{++last_id.loader, "bootstrap", ""};
  loaders = new LoaderMap;
  return branches.Ensure() != nullptr;
}

void TrackLoadedClasses(jvmtiEnv* jvmti, JNIEnv* jni) {
  const LocalFrame references(jni);
  for (jclass klass : ListClasses(jvmti, jni)) {
    jint status = 0;
    jvmti->GetClassStatus(klass, &status);
    if ((status & JVMTI_CLASS_STATUS_PREPARED) != 0) Track(jvmti, jni, klass, false);
  }
}

void JNICALL OnClassPrepare(jvmtiEnv* jvmti, JNIEnv* jni, jthread /*thread*/, jclass klass) {
  Track(jvmti, jni, klass, true);
}

TraceId UseClass(Writer& writer, VmClass klass) {
  const auto define = [&](TraceId id, TraceId loader, TraceId package) {
    writer.Define(Artifact::kClass, id, {loader, package, klass.modifiers(), klass.is_hidden()},
                  {klass.name()});
  };
  ClassRecord* const record = FindClass(klass);
  if (record == nullptr) {
    const TraceId id = DerivedId(klass);
    writer.UseCached(Artifact::kClass, id, [&] { define(id, 0, 0); });
    return id;
  }
  writer.Use(record->tag, [&] {
    Package* const package = record->package.load(std::memory_order_relaxed);
    if (package == nullptr) return define(record->id, 0, 0);
    define(record->id, UseLoader(writer, *package->loader),
           UsePackage(writer, *package, klass.package_name()));
  });
  return record->id;
}

TraceId UseMethod(Writer& writer, VmMethod method) {
  const VmClass holder = method.holder();
  const TraceId class_id = UseClass(writer, holder);
  const TraceId id = class_id << 16 | method.number();
  writer.UseCached(Artifact::kMethod, id, [&] {
    writer.Define(Artifact::kMethod, id, {class_id, method.modifiers(), holder.is_hidden()},
                  {method.name(), method.descriptor()});
  });
  return id;
}

}  // namespace tailfin::jvm
