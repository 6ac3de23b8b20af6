// Keeps the samples of short threads in step with the CPU time that they use.
//
// A timer fires only at a tick of the scheduler. On a busy machine a new thread tends to get its
// processor at a tick, and so one that lives for less than a tick is found running too seldom. As
// such threads end, what they used and what was sampled of them go into one balance, which corrects
// the first sample of the threads that follow.
#pragma once

#include <cstdint>

namespace tailfin::agent {

// Empties the balance, for timers of this interval and resolution. An interval of 0 keeps no
// balance.
void ResetShortThreads(int64_t interval, int64_t resolution);

// The rest are for the calling thread. One that has not said that it starts takes no part.
void NoteThreadStart();
void NoteThreadEnd();

// The sample handler calls these two. The correction is no less than minus the resolution.
int64_t TakeCorrection();
void NoteSampledTime(int64_t nanoseconds);

}  // namespace tailfin::agent
