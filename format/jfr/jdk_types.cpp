#include "format/jfr/jdk_types.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <sstream>

#include "format/jfr/vocabulary.hpp"

namespace tailfin::jfr {
namespace {

// A field is NAME:FORM, or one of the four that the model has columns for. A form that begins with
// a capital is a type in jdk.types; `*` marks a pooled structure and `$` a pooled string.
struct JdkRow {
  const char* name;
  const char* label;
  const char* category;  // Its levels are parted by slashes.
  const char* fields;
};

constexpr const char* kAppCategory = "Java Application";
constexpr const char* kAppStatisticsCategory = "Java Application/Statistics";
constexpr const char* kCollectorCategory = "Java Virtual Machine/GC/Collector";
constexpr const char* kPhaseCategory = "Java Virtual Machine/GC/Phases";
constexpr const char* kFlagCategory = "Java Virtual Machine/Flag";
constexpr const char* kProfilingCategory = "Java Virtual Machine/Profiling";
constexpr const char* kRuntimeCategory = "Java Virtual Machine/Runtime";
constexpr const char* kSystemCategory = "Operating System";
constexpr const char* kPhaseFields = "duration eventThread gcId:uint name:string";
constexpr const char* kThrowFields = "eventThread stackTrace message:string thrownClass:class";
constexpr const char* kCountFields = "gcId:uint objectClass:class count:long totalSize:ubytes";
constexpr const char* kRedefinitionFields =
    "duration eventThread stackTrace classCount:int redefinitionId:ulong";

constexpr auto kJdkEvents = std::to_array<JdkRow>({
    {"ExecutionSample", "Method Profiling Sample", kProfilingCategory,
     "sampledThread stackTrace state:$ThreadState"},
    {"CPUTimeSamplesLost", "CPU Time Samples Lost", kProfilingCategory,
     "eventThread lostSamples:int"},
    {"MethodTrace", "Method Trace", "Java Virtual Machine/Method Tracing",
     "duration eventThread stackTrace method:method"},
    {"ObjectAllocationSample", "Object Allocation Sample", kAppCategory,
     "eventThread stackTrace objectClass:class weight:bytes"},
    {"ObjectAllocationInNewTLAB", "Allocation in new TLAB", kAppCategory,
     "eventThread stackTrace objectClass:class allocationSize:ubytes tlabSize:ubytes"},
    {"ObjectAllocationOutsideTLAB", "Allocation outside TLAB", kAppCategory,
     "eventThread stackTrace objectClass:class allocationSize:ubytes"},
    {"OldObjectSample", "Old Object Sample", kProfilingCategory,
     "duration eventThread stackTrace allocationTime:time objectSize:ubytes objectAge:span "
     "lastKnownHeapUsage:ubytes object:*OldObject arrayElements:int root:*OldObjectGcRoot"},
    {"ObjectCount", "Object Count", "Java Virtual Machine/GC/Detailed", kCountFields},
    {"ObjectCountAfterGC", "Object Count after GC", "Java Virtual Machine/GC/Detailed",
     kCountFields},

    {"JavaMonitorEnter", "Java Monitor Blocked", kAppCategory,
     "duration eventThread stackTrace monitorClass:class previousOwner:thread address:address"},
    {"JavaMonitorWait", "Java Monitor Wait", kAppCategory,
     "duration eventThread stackTrace monitorClass:class notifier:thread timeout:millis "
     "timedOut:boolean address:address"},
    {"ThreadPark", "Java Thread Park", kAppCategory,
     "duration eventThread stackTrace parkedClass:class timeout:span until:date address:address"},
    {"ThreadSleep", "Java Thread Sleep", kAppCategory, "duration eventThread stackTrace time:span"},
    {"SocketRead", "Socket Read", kAppCategory,
     "duration eventThread stackTrace host:string address:string port:int timeout:millis "
     "bytesRead:bytes endOfStream:boolean"},
    {"SocketWrite", "Socket Write", kAppCategory,
     "duration eventThread stackTrace host:string address:string port:int bytesWritten:bytes"},
    {"FileRead", "File Read", kAppCategory,
     "duration eventThread stackTrace path:string bytesRead:bytes endOfFile:boolean"},
    {"FileWrite", "File Write", kAppCategory,
     "duration eventThread stackTrace path:string bytesWritten:bytes"},
    {"ThreadStart", "Java Thread Start", kAppCategory,
     "eventThread stackTrace thread:thread parentThread:thread"},
    {"ThreadEnd", "Java Thread End", kAppCategory, "eventThread thread:thread"},
    {"JavaErrorThrow", "Java Error", kAppCategory, kThrowFields},
    {"JavaExceptionThrow", "Java Exception", kAppCategory, kThrowFields},

    {"GarbageCollection", "Garbage Collection", kCollectorCategory,
     "duration eventThread gcId:uint name:$GCName cause:$GCCause sumOfPauses:span "
     "longestPause:span"},
    {"YoungGarbageCollection", "Young Garbage Collection", kCollectorCategory,
     "duration gcId:uint tenuringThreshold:uint"},
    {"OldGarbageCollection", "Old Garbage Collection", kCollectorCategory, "duration gcId:uint"},
    {"GCHeapSummary", "Heap Summary", "Java Virtual Machine/GC/Heap",
     "gcId:uint when:$GCWhen heapSpace:VirtualSpace heapUsed:ubytes"},
    {"GCPhasePause", "GC Phase Pause", kPhaseCategory, kPhaseFields},
    {"GCPhasePauseLevel1", "GC Phase Pause Level 1", kPhaseCategory, kPhaseFields},
    {"GCPhasePauseLevel2", "GC Phase Pause Level 2", kPhaseCategory, kPhaseFields},
    {"GCPhasePauseLevel3", "GC Phase Pause Level 3", kPhaseCategory, kPhaseFields},
    {"GCPhasePauseLevel4", "GC Phase Pause Level 4", kPhaseCategory, kPhaseFields},
    {"GCPhaseConcurrent", "GC Phase Concurrent", kPhaseCategory, kPhaseFields},
    {"GCPhaseConcurrentLevel1", "GC Phase Concurrent Level 1", kPhaseCategory, kPhaseFields},
    {"SafepointBegin", "Safepoint Begin", kRuntimeCategory,
     "duration eventThread safepointId:ulong totalThreadCount:int jniCriticalThreadCount:int"},
    {"SafepointEnd", "Safepoint End", kRuntimeCategory, "duration eventThread safepointId:ulong"},
    {"SafepointStateSynchronization", "Safepoint State Synchronization", kRuntimeCategory,
     "duration eventThread safepointId:ulong initialThreadCount:int runningThreadCount:int "
     "iterations:int"},

    {"JVMInformation", "JVM Information", "Java Virtual Machine",
     "jvmName:string jvmVersion:string jvmArguments:string jvmFlags:string javaArguments:string "
     "jvmStartTime:date pid:long"},
    {"Shutdown", "JVM Shutdown", kRuntimeCategory, "eventThread stackTrace reason:string"},
    {"ClassLoadingStatistics", "Class Loading Statistics", kAppStatisticsCategory,
     "loadedClassCount:long unloadedClassCount:long"},
    {"ExceptionStatistics", "Exception Statistics", kAppStatisticsCategory,
     "duration eventThread stackTrace throwables:long"},
    {"CompilerStatistics", "Compiler Statistics", "Java Virtual Machine/Compiler",
     "compileCount:int bailoutCount:int invalidatedCount:int osrCompileCount:int "
     "standardCompileCount:int osrBytesCompiled:ubytes standardBytesCompiled:ubytes "
     "nmethodsSize:ubytes nmethodCodeSize:ubytes peakTimeSpent:millis totalTimeSpent:millis"},
    {"RedefineClasses", "Redefine Classes", kRuntimeCategory, kRedefinitionFields},
    {"RetransformClasses", "Retransform Classes", kRuntimeCategory, kRedefinitionFields},
    {"JavaAgent", "Java Agent", kRuntimeCategory,
     "name:string options:string dynamic:boolean initializationTime:time "
     "initializationDuration:span"},
    {"NativeAgent", "Native Agent", kRuntimeCategory,
     "name:string options:string dynamic:boolean initializationTime:time "
     "initializationDuration:span path:string"},
    {"NativeLibraryLoad", "Native Library Load", kRuntimeCategory,
     "duration eventThread stackTrace name:string success:boolean errorMessage:string "
     "fpuCorrectionAttempt:boolean fpuCorrectionSuccess:boolean"},
    {"NativeLibraryUnload", "Native Library Unload", kRuntimeCategory,
     "duration eventThread stackTrace name:string success:boolean errorMessage:string"},
    {"CPUInformation", "CPU Information", kSystemCategory,
     "cpu:string description:string sockets:uint cores:uint hwThreads:uint"},
    {"PhysicalMemory", "Physical Memory", kSystemCategory, "totalSize:ubytes usedSize:ubytes"},
    {"OSInformation", "OS Information", kSystemCategory, "osVersion:string"},
    {"VirtualizationInformation", "Virtualization Information", kSystemCategory, "name:string"},
    {"ActiveSetting", "Recording Setting", "Flight Recorder", "id:long name:string value:string"},
    {"DataLoss", "Data Loss", "Flight Recorder", "amount:ubytes total:ubytes"},
});

// Each has a type for its value and one for its changes.
constexpr auto kJdkFlags = std::to_array<std::pair<const char*, const char*>>({
    {"IntFlag", "int"},
    {"UnsignedIntFlag", "uint"},
    {"BooleanFlag", "boolean"},
    {"LongFlag", "long"},
    {"UnsignedLongFlag", "ulong"},
    {"DoubleFlag", "double"},
    {"StringFlag", "string"},
});

constexpr auto kJdkStructs = std::to_array<std::pair<const char*, const char*>>({
    {"VirtualSpace",
     "start:address committedEnd:address committedSize:ubytes reservedEnd:address "
     "reservedSize:ubytes"},
    {"OldObject", "address:address type:class description:string referrer:*Reference"},
    {"Reference", "array:*OldObjectArray field:*OldObjectField object:*OldObject skip:int"},
    {"OldObjectArray", "size:int index:int"},
    {"OldObjectField", "name:string modifiers:short"},
    {"OldObjectGcRoot", "description:string system:string type:string"},
});

constexpr auto kViewedTogether = std::to_array<const char*>({
    "GarbageCollection YoungGarbageCollection OldGarbageCollection GCHeapSummary",
    "GCPhasePause GCPhasePauseLevel1 GCPhasePauseLevel2 GCPhasePauseLevel3 GCPhasePauseLevel4",
    "GCPhaseConcurrent GCPhaseConcurrentLevel1",
    "SafepointBegin SafepointEnd SafepointStateSynchronization",
    "JavaErrorThrow JavaExceptionThrow",
    "ThreadStart ThreadEnd",
    "ObjectCount ObjectCountAfterGC",
    "ObjectAllocationInNewTLAB ObjectAllocationOutsideTLAB",
    "CPUTimeSample CPUTimeSamplesLost",
    "RedefineClasses RetransformClasses",
    "JavaAgent NativeAgent",
    "NativeLibraryLoad NativeLibraryUnload",
    "CPUInformation PhysicalMemory OSInformation VirtualizationInformation",
    ("JavaMonitorEnter JavaMonitorWait ThreadPark ThreadSleep SocketRead SocketWrite FileRead "
     "FileWrite"),
    ("IntFlag UnsignedIntFlag BooleanFlag LongFlag UnsignedLongFlag DoubleFlag StringFlag "
     "IntFlagChanged UnsignedIntFlagChanged BooleanFlagChanged LongFlagChanged "
     "UnsignedLongFlagChanged DoubleFlagChanged StringFlagChanged"),
});

struct FieldForm {
  std::string_view name;
  model::FieldKind kind;
  model::Unit unit = model::Unit::kNone;
  bool is_unsigned = false;
  const char* annotation = nullptr;
  const char* value = nullptr;
};

constexpr auto kFieldForms = [] {
  using enum model::FieldKind;
  using model::Unit;
  return std::to_array<FieldForm>({
      {"boolean", kBool},
      {"short", kShort},
      {"int", kInt},
      {"long", kLong},
      {"double", kDouble},
      {"string", kString},
      {"thread", kThread},
      {"class", kClass},
      {"method", kMethod},
      {"uint", kInt, Unit::kNone, true},
      {"ulong", kLong, Unit::kNone, true},
      {"address", kLong, Unit::kNone, true, "jdk.jfr.MemoryAddress"},
      {"bytes", kLong, Unit::kBytes, false, "jdk.jfr.DataAmount", "BYTES"},
      {"ubytes", kLong, Unit::kBytes, true, "jdk.jfr.DataAmount", "BYTES"},
      {"span", kLong, Unit::kNanoseconds, false, "jdk.jfr.Timespan", "NANOSECONDS"},
      {"millis", kLong, Unit::kNanoseconds, false, "jdk.jfr.Timespan", "MILLISECONDS"},
      {"time", kLong, Unit::kTimestamp, false, "jdk.jfr.Timestamp", "TICKS"},
      {"date", kLong, Unit::kTimestamp, false, "jdk.jfr.Timestamp", "MILLISECONDS_SINCE_EPOCH"},
  });
}();

std::vector<std::string> SplitAt(char separator, const std::string& text) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// "heapUsed" becomes "Heap Used".
std::string LabelOf(std::string_view name) {
  std::string label;
  for (const char letter : name) {
    if (!label.empty() && std::isupper(letter) != 0) label += ' ';
    label += label.empty() ? static_cast<char>(std::toupper(letter)) : letter;
  }
  return label;
}

model::Field ParseField(const std::string& text) {
  model::Field field{.name = text.substr(0, text.find(':'))};
  field.label = LabelOf(field.name);
  field.annotations = {WithValue("jdk.jfr.Label", field.label)};
  const std::string form = text.substr(field.name.size() + 1);
  const auto* const known = std::ranges::find(kFieldForms, form, &FieldForm::name);
  if (known == kFieldForms.end()) {
    field.kind = form[0] == '$' ? model::FieldKind::kString : model::FieldKind::kValue;
    field.is_pooled = form[0] == '$' || form[0] == '*';
    field.type_name = "jdk.types." + form.substr(field.is_pooled ? 1 : 0);
    return field;
  }
  field.kind = known->kind;
  field.unit = known->unit;
  field.is_unsigned = known->is_unsigned;
  if (known->is_unsigned) field.annotations.push_back({"jdk.jfr.Unsigned"});
  if (known->annotation != nullptr) {
    field.annotations.push_back(known->value != nullptr ? WithValue(known->annotation, known->value)
                                                        : model::Annotation{known->annotation});
  }
  return field;
}

model::EventType ParseType(const std::string& name, const std::string& label, const char* category,
                           const std::string& fields) {
  model::EventType type{.name = "jdk." + name, .label = label};
  model::Annotation levels{"jdk.jfr.Category"};
  for (const std::string& level : SplitAt('/', category))
    levels.attributes.emplace_back("value-" + std::to_string(levels.attributes.size()), level);
  type.annotations = {WithValue("jdk.jfr.Label", label), levels};
  for (const std::string& field : SplitAt(' ', fields)) {
    if (field == "duration") {
      type.has_duration = true;
    } else if (field == "stackTrace") {
      type.has_stack = true;
    } else if (field == "eventThread" || field == "sampledThread") {
      type.thread_field = field;
    } else {
      type.fields.push_back(ParseField(field));
    }
  }
  return type;
}

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

ByName<model::EventType> ParseJdkTypes() {
  ByName<model::EventType> types;
  const auto add = [&](const model::EventType& type) { types.emplace(type.name, type); };
  for (const JdkRow& row : kJdkEvents)
    add(ParseType(row.name, row.label, row.category, row.fields));
  for (const auto& [name, form] : kJdkFlags) {
    const auto fields = [&, form = form](std::initializer_list<const char*> values) {
      std::string text = "name:string ";
      for (const char* value : values) text.append(value).append(":").append(form).append(" ");
      return text + "origin:$FlagValueOrigin";
    };
    const std::string changed = std::string(name) + "Changed";
    add(ParseType(name, LabelOf(name), kFlagCategory, fields({"value"})));
    add(ParseType(changed, LabelOf(changed), kFlagCategory, fields({"oldValue", "newValue"})));
  }
  return types;
}

ByName<model::Declaration> ParseJdkStructs() {
  ByName<model::Declaration> structs;
  for (const auto& [name, fields] : kJdkStructs) {
    model::Declaration type{.name = std::string("jdk.types.") + name};
    for (const std::string& field : SplitAt(' ', fields)) type.fields.push_back(ParseField(field));
    structs.emplace(type.name, type);
  }
  return structs;
}

template <class T>
const T* FindByName(const ByName<T>& all, std::string_view name) {
  const auto found = all.find(name);
  return found != all.end() ? &found->second : nullptr;
}

}  // namespace

const model::EventType* FindJdkType(std::string_view name) {
  static const ByName<model::EventType> types = ParseJdkTypes();
  return FindByName(types, name);
}

const model::Declaration* FindJdkStruct(std::string_view name) {
  static const ByName<model::Declaration> structs = ParseJdkStructs();
  return FindByName(structs, name);
}

std::vector<std::string> TypesViewedWith(std::string_view name) {
  if (!name.starts_with("jdk.")) return {};
  for (const char* const group : kViewedTogether) {
    std::vector<std::string> names = SplitAt(' ', group);
    for (std::string& member : names) member.insert(0, "jdk.");
    if (std::ranges::find(names, name) != names.end()) return names;
  }
  return {};
}

}  // namespace tailfin::jfr
