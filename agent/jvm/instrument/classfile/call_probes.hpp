// Makes a method report its calls to static methods of a hook class:
//
//   enter(int method)                             it has been called
//   exit(int method)                              it returns
//   thrown(Throwable exception, int method)       an exception leaves it
//
//   value(T value)                                for each value, before one of the next two
//   enter(int method, int values, long start)     the receiver, or null, and the arguments
//   returned(int method)                          the result
//   long now()                                    a `start`; 0 stands for the present
//
// No handler may cover a constructor's call of super(...) or this(...), so an exception from there
// would leave the call open for ever. A constructor therefore reports its entry late, with the time
// at which it began: when that call has returned, or when an exception comes before it.
#pragma once

#include "agent/jvm/instrument/classfile/class_file.hpp"

namespace tailfin::classfile {

struct CallProbes {
  std::string_view hook_class;
  int32_t method_number;
  bool with_values;
};

Problem AddCallProbes(ClassFile& file, Method& method, const CallProbes& probes);
// In place of all of those, a call of `count(int method)` at its entry.
Problem AddCountProbe(ClassFile& file, Method& method, const CallProbes& probes);

}  // namespace tailfin::classfile
