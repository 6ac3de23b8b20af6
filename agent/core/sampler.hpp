// Samples threads by their CPU time, and on counters. See stack.hpp for how stacks are taken.
#pragma once

namespace tailfin::agent {

// The sampler finds threads by itself within about 100 ms. A thread that says when it starts
// is sampled from its first instruction, however short its life. Not for signal handlers.
void SampleThisThread();

}  // namespace tailfin::agent
