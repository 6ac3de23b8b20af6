// Makes code tell java/TailfinEvents.java of what it does with events. The JVM writes the methods
// of an event class itself, and writes them again when JFR starts, so the hooks go beside the
// calls:
//
//   event.commit()        handlerOf(event).commit(event); event.commit()      begin and end too
//   event.shouldCommit()  handlerOf(event).shouldCommit(event, event.shouldCommit())
//   event.isEnabled()     isEnabled(event, event.isEnabled())
//   event::commit         is linked by metafactory
//
// A class is rewritten before the classes that it calls are loaded. So a call is known by its name
// and descriptor alone, and the hook tests the object. The call of the handler stands in the
// application's code, where the JIT keeps a profile for each site and can inline the one writer.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/jvm/instrument/classfile/constant_pool.hpp"

namespace tailfin::jvm {

inline constexpr char kEventHookClass[] = "java/lang/TailfinEvents";
inline constexpr std::string_view kEventBaseClass = "jdk/jfr/Event";
inline constexpr std::string_view kEventTypeClass = "jdk/jfr/EventType";

// The name has slashes or dots.
bool IsClassOfJdk(std::string_view name);

// The classes whose methods a class calls as it would an event's. Empty if it has hooks already.
std::vector<std::string_view> PossibleEventClasses(const classfile::ConstantPool& pool);

// Gives the new class file, or nothing if the class is to stay as it is.
std::string AddEventHooks(std::string_view bytes);

}  // namespace tailfin::jvm
