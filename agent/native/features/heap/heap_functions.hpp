// The entry points of the allocators, and what their arguments mean.
#pragma once

#include <cstdint>

namespace tailfin::agent::heap {

enum class Action : uint8_t {
  kAllocates,              // block = f(...). It fails by giving null, or by throwing.
  kStoresBlock,            // error = f(&block, ...)
  kCopiesText,             // block = f(...), as long as the text in it.
  kResizes,                // block = f(old block, ...). A failure keeps the old block.
  kResizesOrFrees,         // The same, but a failure frees it.
  kResizesInPlace,         // size = f(block, size, ...). It has failed if that is less.
  kResizesThroughPointer,  // error = f(&block, ...)
  kFrees,
};

inline constexpr int8_t kNoArgument = -1;

// The numbers are the positions of arguments. A block has `size` bytes, times `count` if given.
struct Shape {
  Action action;
  int8_t size = kNoArgument;
  int8_t count = kNoArgument;
  int8_t old_block = kNoArgument;
};

inline constexpr Shape kMalloc{Action::kAllocates, 0};
inline constexpr Shape kCalloc{Action::kAllocates, 1, 0};
inline constexpr Shape kMemalign{Action::kAllocates, 1};
inline constexpr Shape kPosixMemalign{Action::kStoresBlock, 2};
inline constexpr Shape kStrdup{Action::kCopiesText};
inline constexpr Shape kRealloc{Action::kResizes, 1, kNoArgument, 0};
inline constexpr Shape kReallocArray{Action::kResizes, 2, 1, 0};
inline constexpr Shape kReallocf{Action::kResizesOrFrees, 1, kNoArgument, 0};
inline constexpr Shape kReallocArr{Action::kResizesThroughPointer, 2, 1, 0};
inline constexpr Shape kXallocx{Action::kResizesInPlace, 1, kNoArgument, 0};
inline constexpr Shape kFree{Action::kFrees, kNoArgument, kNoArgument, 0};
// These take one of mimalloc's heaps first.
inline constexpr Shape kHeapMalloc{Action::kAllocates, 1};
inline constexpr Shape kHeapCalloc{Action::kAllocates, 2, 1};
inline constexpr Shape kHeapRealloc{Action::kResizes, 2, kNoArgument, 1};
inline constexpr Shape kHeapReallocArray{Action::kResizes, 3, 2, 1};
inline constexpr Shape kHeapReallocf{Action::kResizesOrFrees, 2, kNoArgument, 1};

struct Function {
  char name[40];  // A pointer would cost every process a relocation.
  Shape shape;
  // glibc builds it on another function of this list, whose hook then counts its blocks.
  bool is_derived_in_libc = false;
};

// A library is an allocator if it is the first to define one of these.
inline constexpr const char* kAllocatorMarks[] = {"malloc", "mallocx", "tc_malloc", "mi_malloc"};

// Only those that an allocator or libc defines are hooked. So the operators are for jemalloc and
// its kind; those of libstdc++ call malloc.
inline constexpr Function kFunctions[] = {
    // C and glibc.
    {"malloc", kMalloc},
    {"valloc", kMalloc},
    {"pvalloc", kMalloc},
    {"__libc_malloc", kMalloc},
    {"__libc_valloc", kMalloc},
    {"__libc_pvalloc", kMalloc},
    {"calloc", kCalloc},
    {"__libc_calloc", kCalloc},
    {"aligned_alloc", kMemalign},
    {"memalign", kMemalign},
    {"__libc_memalign", kMemalign},
    {"posix_memalign", kPosixMemalign},
    {"__posix_memalign", kPosixMemalign},
    {"realloc", kRealloc},
    {"__libc_realloc", kRealloc},
    {"reallocarray", kReallocArray, true},
    {"strdup", kStrdup, true},
    {"strndup", kStrdup, true},
    {"free", kFree},
    {"cfree", kFree},
    {"free_sized", kFree},
    {"free_aligned_sized", kFree},
    {"__libc_free", kFree},
    {"__libc_cfree", kFree},
    // C++.
    {"_Znwm", kMalloc},
    {"_Znam", kMalloc},
    {"_ZnwmRKSt9nothrow_t", kMalloc},
    {"_ZnamRKSt9nothrow_t", kMalloc},
    {"_ZnwmSt11align_val_t", kMalloc},
    {"_ZnamSt11align_val_t", kMalloc},
    {"_ZnwmSt11align_val_tRKSt9nothrow_t", kMalloc},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", kMalloc},
    {"_ZdlPv", kFree},
    {"_ZdaPv", kFree},
    {"_ZdlPvm", kFree},
    {"_ZdaPvm", kFree},
    {"_ZdlPvRKSt9nothrow_t", kFree},
    {"_ZdaPvRKSt9nothrow_t", kFree},
    {"_ZdlPvSt11align_val_t", kFree},
    {"_ZdaPvSt11align_val_t", kFree},
    {"_ZdlPvmSt11align_val_t", kFree},
    {"_ZdaPvmSt11align_val_t", kFree},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", kFree},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", kFree},
    // jemalloc.
    {"mallocx", kMalloc},
    {"rallocx", kRealloc},
    {"xallocx", kXallocx},
    {"dallocx", kFree},
    {"sdallocx", kFree},
    // tcmalloc.
    {"tc_malloc", kMalloc},
    {"tc_malloc_skip_new_handler", kMalloc},
    {"tc_valloc", kMalloc},
    {"tc_pvalloc", kMalloc},
    {"tc_new", kMalloc},
    {"tc_new_nothrow", kMalloc},
    {"tc_new_aligned", kMalloc},
    {"tc_new_aligned_nothrow", kMalloc},
    {"tc_newarray", kMalloc},
    {"tc_newarray_nothrow", kMalloc},
    {"tc_newarray_aligned", kMalloc},
    {"tc_newarray_aligned_nothrow", kMalloc},
    {"tc_calloc", kCalloc},
    {"tc_memalign", kMemalign},
    {"tc_posix_memalign", kPosixMemalign},
    {"tc_realloc", kRealloc},
    {"tc_free", kFree},
    {"tc_cfree", kFree},
    {"tc_free_sized", kFree},
    {"tc_delete", kFree},
    {"tc_delete_nothrow", kFree},
    {"tc_delete_sized", kFree},
    {"tc_delete_aligned", kFree},
    {"tc_delete_aligned_nothrow", kFree},
    {"tc_delete_sized_aligned", kFree},
    {"tc_deletearray", kFree},
    {"tc_deletearray_nothrow", kFree},
    {"tc_deletearray_sized", kFree},
    {"tc_deletearray_aligned", kFree},
    {"tc_deletearray_aligned_nothrow", kFree},
    {"tc_deletearray_sized_aligned", kFree},
    // mimalloc.
    {"mi_malloc", kMalloc},
    {"mi_malloc_small", kMalloc},
    {"mi_malloc_aligned", kMalloc},
    {"mi_malloc_aligned_at", kMalloc},
    {"mi_zalloc", kMalloc},
    {"mi_zalloc_small", kMalloc},
    {"mi_zalloc_aligned", kMalloc},
    {"mi_zalloc_aligned_at", kMalloc},
    {"mi_valloc", kMalloc},
    {"mi_pvalloc", kMalloc},
    {"mi_new", kMalloc},
    {"mi_new_nothrow", kMalloc},
    {"mi_new_aligned", kMalloc},
    {"mi_new_aligned_nothrow", kMalloc},
    {"mi_calloc", kCalloc},
    {"mi_calloc_aligned", kCalloc},
    {"mi_calloc_aligned_at", kCalloc},
    {"mi_mallocn", kCalloc},
    {"mi_new_n", kCalloc},
    {"mi_memalign", kMemalign},
    {"mi_aligned_alloc", kMemalign},
    {"mi_posix_memalign", kPosixMemalign},
    {"mi_strdup", kStrdup},
    {"mi_strndup", kStrdup},
    {"mi_realloc", kRealloc},
    {"mi_realloc_aligned", kRealloc},
    {"mi_realloc_aligned_at", kRealloc},
    {"mi_rezalloc", kRealloc},
    {"mi_rezalloc_aligned", kRealloc},
    {"mi_rezalloc_aligned_at", kRealloc},
    {"mi_new_realloc", kRealloc},
    {"mi_reallocn", kReallocArray},
    {"mi_reallocarray", kReallocArray},
    {"mi_recalloc", kReallocArray},
    {"mi_recalloc_aligned", kReallocArray},
    {"mi_recalloc_aligned_at", kReallocArray},
    {"mi_aligned_recalloc", kReallocArray},
    {"mi_aligned_offset_recalloc", kReallocArray},
    {"mi_new_reallocn", kReallocArray},
    {"mi_reallocf", kReallocf},
    {"reallocf", kReallocf},
    {"mi_reallocarr", kReallocArr},
    {"reallocarr", kReallocArr},
    {"mi_free", kFree},
    {"mi_cfree", kFree},
    {"mi_free_size", kFree},
    {"mi_free_aligned", kFree},
    {"mi_free_size_aligned", kFree},
    {"vfree", kFree},
    {"mi_heap_malloc", kHeapMalloc},
    {"mi_heap_malloc_small", kHeapMalloc},
    {"mi_heap_malloc_aligned", kHeapMalloc},
    {"mi_heap_malloc_aligned_at", kHeapMalloc},
    {"mi_heap_zalloc", kHeapMalloc},
    {"mi_heap_zalloc_aligned", kHeapMalloc},
    {"mi_heap_zalloc_aligned_at", kHeapMalloc},
    {"mi_heap_alloc_new", kHeapMalloc},
    {"mi_heap_calloc", kHeapCalloc},
    {"mi_heap_calloc_aligned", kHeapCalloc},
    {"mi_heap_calloc_aligned_at", kHeapCalloc},
    {"mi_heap_mallocn", kHeapCalloc},
    {"mi_heap_alloc_new_n", kHeapCalloc},
    {"mi_heap_strdup", kStrdup},
    {"mi_heap_strndup", kStrdup},
    {"mi_heap_realloc", kHeapRealloc},
    {"mi_heap_realloc_aligned", kHeapRealloc},
    {"mi_heap_realloc_aligned_at", kHeapRealloc},
    {"mi_heap_rezalloc", kHeapRealloc},
    {"mi_heap_rezalloc_aligned", kHeapRealloc},
    {"mi_heap_rezalloc_aligned_at", kHeapRealloc},
    {"mi_heap_reallocn", kHeapReallocArray},
    {"mi_heap_recalloc", kHeapReallocArray},
    {"mi_heap_recalloc_aligned", kHeapReallocArray},
    {"mi_heap_recalloc_aligned_at", kHeapReallocArray},
    {"mi_heap_reallocf", kHeapReallocf},
};

}  // namespace tailfin::agent::heap
