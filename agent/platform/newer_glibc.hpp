// For a weak declaration of something that an old glibc lacks, and that is null there.
//
// In a portable build, packaging/portable/old_glibc.c stands in for such names, and the linker
// gives glibc's own under another.
#pragma once

#ifdef TAILFIN_PORTABLE
#define TAILFIN_IF_PRESENT(name) asm("__real_" #name)
#else
#define TAILFIN_IF_PRESENT(name) asm(#name)
#endif
