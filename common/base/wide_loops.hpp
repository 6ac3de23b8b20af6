// Marks a function whose loops run over every cell. It is also compiled for processors with AVX2
// and AVX-512, and the loader picks. TSan's instrumentation cannot run that early.
#pragma once

#if !defined(__x86_64__) || defined(__clang__) || defined(__SANITIZE_THREAD__)
#define TAILFIN_WIDE_LOOPS
#elif __GNUC__ >= 12
#define TAILFIN_WIDE_LOOPS [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define TAILFIN_WIDE_LOOPS [[gnu::target_clones("avx2", "default")]]
#endif
