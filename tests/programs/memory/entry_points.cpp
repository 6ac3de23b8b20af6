// Calls each entry point that its allocator has, from a function of its own. For each it prints the
// function's name, the blocks that it has allocated, and how many of those are still alive.
#include <dlfcn.h>
#include <malloc.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

// NOLINTBEGIN(bugprone-*): it calls glibc's aliases, and leaks and fails on purpose.
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);
void __libc_free(void* block);

[[gnu::weak]] void* mallocx(size_t size, int flags);
[[gnu::weak]] void* rallocx(void* block, size_t size, int flags);
[[gnu::weak]] size_t xallocx(void* block, size_t size, size_t extra, int flags);
[[gnu::weak]] void dallocx(void* block, int flags);
[[gnu::weak]] void sdallocx(void* block, size_t size, int flags);

[[gnu::weak]] void* tc_malloc(size_t size);
[[gnu::weak]] void* tc_new(size_t size);
[[gnu::weak]] void* tc_realloc(void* block, size_t size);
[[gnu::weak]] void tc_free(void* block);
[[gnu::weak]] void tc_delete_sized(void* block, size_t size);

[[gnu::weak]] void* mi_malloc(size_t size);
[[gnu::weak]] void* mi_recalloc_aligned_at(void* block, size_t count, size_t size, size_t alignment,
                                           size_t offset);
[[gnu::weak]] void* mi_reallocf(void* block, size_t size);
[[gnu::weak]] int mi_reallocarr(void* place, size_t count, size_t size);
[[gnu::weak]] char* mi_strdup(const char* text);
[[gnu::weak]] void* mi_heap_new();
[[gnu::weak]] void* mi_heap_calloc(void* heap, size_t count, size_t size);
[[gnu::weak]] void mi_heap_destroy(void* heap);
[[gnu::weak]] void mi_free(void* block);
}

namespace {

// A block of this size is sure to be sampled.
constexpr size_t kSize = 1 << 20;
constexpr std::align_val_t kAlignment{256};
volatile size_t too_much = PTRDIFF_MAX;
char text[kSize];

void* Checked(void* block) { return block != nullptr ? block : (abort(), nullptr); }

void Expect(bool holds) {
  if (!holds) abort();
}

}  // namespace

// It runs the body before main.
#define SITE(name, is_there, blocks, alive, ...)      \
  extern "C" [[gnu::constructor]] void via_##name() { \
    if (!(is_there)) return;                          \
    memset(text, 'x', kSize - 1);                     \
    [[maybe_unused]] void* block = nullptr;           \
    __VA_ARGS__;                                      \
    printf("via_" #name " %d %d\n", blocks, alive);   \
  }

// Keeps one block, and frees another.
#define PAIR(name, is_there, allocate, release) \
  SITE(name, is_there, 2, 1, Checked(allocate); block = Checked(allocate); release)

PAIR(malloc, true, malloc(kSize), free(block))
PAIR(calloc, true, calloc(16, kSize / 16), free(block))
PAIR(realloc, true, realloc(nullptr, kSize), free(block))
PAIR(reallocarray, true, reallocarray(nullptr, 16, kSize / 16), free(block))
PAIR(valloc, true, valloc(kSize), free(block))
PAIR(pvalloc, true, pvalloc(kSize), __libc_free(block))
PAIR(memalign, true, memalign(64, kSize), free(block))
PAIR(aligned_alloc, true, aligned_alloc(64, kSize), free(block))
PAIR(posix_memalign, true, posix_memalign(&block, 64, kSize) == 0 ? block : nullptr, free(block))
PAIR(libc_malloc, true, __libc_malloc(kSize), __libc_free(block))
PAIR(libc_calloc, true, __libc_calloc(16, kSize / 16), __libc_free(block))
PAIR(libc_realloc, true, __libc_realloc(nullptr, kSize), __libc_free(block))
PAIR(libc_memalign, true, __libc_memalign(64, kSize), __libc_free(block))
PAIR(strdup, true, strdup(text), free(block))
PAIR(strndup, true, strndup(text, kSize), free(block))

PAIR(new, true, operator new(kSize), operator delete(block))
PAIR(new_array, true, operator new[](kSize), operator delete[](block))
PAIR(new_sized, true, operator new(kSize), operator delete(block, kSize))
PAIR(new_nothrow, true, operator new(kSize, std::nothrow), operator delete(block, std::nothrow))
PAIR(new_aligned, true, operator new(kSize, kAlignment), operator delete(block, kSize, kAlignment))
PAIR(new_array_aligned_nothrow, true, operator new[](kSize, kAlignment, std::nothrow),
                                      operator delete[](block, kAlignment, std::nothrow))

PAIR(mallocx, mallocx, mallocx(kSize, 0), dallocx(block, 0))
PAIR(rallocx, mallocx, rallocx(mallocx(1, 0), kSize, 0), sdallocx(block, kSize, 0))
SITE(xallocx, mallocx, 2, 1, block = mallocx(kSize, 0);
     Expect(xallocx(block, kSize, 0, 0) >= kSize);
     Expect(xallocx(block, too_much, 0, 0) < too_much))
PAIR(tc_malloc, tc_malloc, tc_malloc(kSize), tc_free(block))
PAIR(tc_new, tc_malloc, tc_new(kSize), tc_delete_sized(block, kSize))
PAIR(tc_realloc, tc_malloc, tc_realloc(nullptr, kSize), tc_free(block))
PAIR(mi_malloc, mi_malloc, mi_malloc(kSize), mi_free(block))
PAIR(mi_strdup, mi_malloc, mi_strdup(text), mi_free(block))
SITE(mi_recalloc_aligned_at, mi_malloc, 1, 1,
     block = mi_recalloc_aligned_at(nullptr, 16, kSize / 16, 4096, 32);
     Expect((reinterpret_cast<uintptr_t>(block) + 32) % 4096 == 0))
SITE(mi_reallocf, mi_malloc, 1, 0, Expect(mi_reallocf(mi_malloc(kSize), too_much) == nullptr))
SITE(mi_reallocarr, mi_malloc, 2, 1, block = mi_malloc(kSize);
     Expect(mi_reallocarr(static_cast<void*>(&block), 16, kSize / 16) == 0))
SITE(mi_heap, mi_malloc, 1, 0, block = mi_heap_new(); mi_heap_calloc(block, 16, kSize / 16);
     mi_heap_destroy(block))

SITE(resizing, true, 2, 1, Checked(realloc(malloc(kSize), kSize)))
SITE(realloc_to_nothing, true, 1, 0, free(realloc(malloc(kSize), 0)))
SITE(refused_realloc, true, 2, 1, Expect(realloc(malloc(kSize), too_much) == nullptr);
     block = malloc(kSize); Expect(realloc(block, too_much) == nullptr); free(block))
// The product wraps around to 0.
SITE(refused_reallocarray, true, 1, 1,
     Expect(reallocarray(malloc(kSize), too_much + 1, 2) == nullptr))
SITE(refusals, true, 1, 1, errno = 0; Expect(malloc(too_much) == nullptr && errno == ENOMEM);
     Expect(calloc(too_much, 4) == nullptr); Expect(posix_memalign(&block, 3, kSize) == EINVAL);
     Checked(malloc(kSize)))
// mimalloc aborts instead.
SITE(
    bad_alloc, !mi_malloc, 1, 1,
    try { block = operator new(too_much); } catch (std::bad_alloc&) { Checked(malloc(kSize)); })

// As a foreign-function interface does it.
SITE(dlsym, true, 2, 1, void* const program = dlopen(nullptr, RTLD_NOW);
     const auto allocate = reinterpret_cast<void* (*)(size_t)>(dlsym(program, "malloc"));
     allocate(kSize); reinterpret_cast<void (*)(void*)>(dlsym(program, "free"))(malloc(kSize)))
// NOLINTEND(bugprone-*)

int main() { return 0; }
