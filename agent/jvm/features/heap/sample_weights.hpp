// Turns the allocations that the JVM reports into samples whose weights are true for each site.
//
// Before JDK 25 the JVM's choice is skewed. It counts the bytes inside a thread's allocation buffer
// apart from those outside, and so picks objects that do not fit the buffer too rarely, and the
// small ones after them too often. JDK 11 also picks more often than it is asked to. Two things
// mend that:
//   - The JVM is asked for a short interval, at which it reports nearly every large object. The
//     agent then thins the reports out to the interval that the user has asked for.
//   - The weights come from the JVM's exact count of each thread's bytes, not from the interval.
#pragma once

#include <cstdint>

namespace tailfin::jvm {

// Call it whenever sampling starts or its interval changes. Gives the interval to ask of the JVM.
int32_t PrepareSampleWeights(int32_t interval);

// Call them on each thread that starts, and while sampling is on, on each that ends.
void CountBytesOfNewThread();
void SettleBytesOfEndingThread(int32_t interval);

// For an object that the JVM has just reported on the calling thread. Gives 0 if it is no sample.
uint64_t WeighReportedObject(uint64_t size, int32_t interval);

}  // namespace tailfin::jvm
