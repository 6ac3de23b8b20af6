// Marks a function whose loops run over every cell. It is also compiled for processors with AVX2,
// and the loader picks. TSan's instrumentation cannot run that early.
#pragma once

#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define TAILFIN_WIDE_LOOPS [[gnu::target_clones("avx2", "default")]]
#else
#define TAILFIN_WIDE_LOOPS
#endif
