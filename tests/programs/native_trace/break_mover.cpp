// A library whose allocator has no source of memory but the program's break.
#include <unistd.h>

extern "C" void* take_from_break(intptr_t size) { return sbrk(size); }
