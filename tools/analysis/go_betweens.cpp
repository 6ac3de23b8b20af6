#include "tools/analysis/go_betweens.hpp"

#include <algorithm>
#include <string_view>
#include <vector>

namespace tailfin::analysis {
namespace {

using NameParts = std::vector<std::string_view>;

// The name of a wrapper is one of a family's prefixes, one of its verbs and one of its suffixes.
struct WrapperFamily {
  NameParts prefixes;
  NameParts verbs;
  NameParts suffixes = {""};
};

const NameParts kAllocatingVerbs = {"malloc", "calloc", "realloc", "reallocarray", "zalloc",
                                    "memdup", "strdup", "strndup", "memalign",     "aligned_alloc"};

const WrapperFamily kWrapperFamilies[] = {
    // C itself, and the usual names for a version that never fails.
    {{"", "x", "e", "__wrap_", "rpl_", "safe_", "checked_", "ck_", "my_"}, kAllocatingVerbs},
    // gnulib and libiberty.
    {{"x"},
     {"nmalloc", "nrealloc", "2realloc", "2nrealloc", "palloc", "imalloc", "irealloc", "icalloc",
      "charalloc", "mallocz", "memdupz", "asprintf", "vasprintf"}},
    // Allocators that are linked in under a prefix.
    {{"je_", "_rjem_", "tc_", "mi_"}, kAllocatingVerbs, {"", "x", "_aligned", "_default"}},
    // Redis and its libraries.
    {{"z", "ztry"},
     {"malloc", "calloc", "realloc", "strdup"},
     {"", "_usable", "_usable_internal", "_num", "_with_flags", "_no_tcache"}},
    {{"hi_", "RM_"}, {"malloc", "calloc", "realloc", "strdup", "Alloc", "Calloc", "Realloc"}},
    // GLib, OpenSSL, FFmpeg and nginx.
    {{"g_", "g_try_"}, kAllocatingVerbs, {"", "0", "2", "_n", "0_n"}},
    {{"CRYPTO_", "CRYPTO_clear_", "CRYPTO_secure_"}, kAllocatingVerbs},
    {{"av_", "av_fast_"}, kAllocatingVerbs, {"", "z", "p", "_array", "_f"}},
    {{"ngx_"}, {"alloc", "calloc", "memalign"}},
    // CPython, Perl and Ruby.
    {{"PyMem_", "PyMem_Raw", "PyObject_", "_PyMem_", "_PyMem_Raw", "_PyObject_"},
     {"Malloc", "Calloc", "Realloc", "Strdup"}},
    {{"Perl_safesys"}, {"malloc", "calloc", "realloc"}},
    {{"ruby_x", "ruby_sized_x", "objspace_x"},
     {"malloc", "calloc", "realloc"},
     {"", "0", "2", "_body"}},
    // PostgreSQL's ways to wait.
    {{"Wait"}, {"EventSetWait", "EventSetWaitBlock", "Latch", "LatchOrSocket"}},
    // SQLite.
    {{"sqlite3_"}, {"malloc", "realloc"}, {"", "64"}},
    {{"sqlite3", "sqlite3Mem", "sqlite3Db"}, {"Malloc", "Realloc"}, {"", "Zero", "Raw", "RawNN"}},
    {{""}, {"mallocWithAlarm", "dbMallocRawFinish", "dbReallocFinish"}},
};

bool IsInFamily(std::string_view name, const WrapperFamily& family) {
  return std::ranges::any_of(family.prefixes, [&](std::string_view prefix) {
    if (!name.starts_with(prefix)) return false;
    const std::string_view rest = name.substr(prefix.size());
    return std::ranges::any_of(family.verbs, [&](std::string_view verb) {
      return rest.starts_with(verb) &&
             std::ranges::count(family.suffixes, rest.substr(verb.size())) != 0;
    });
  });
}

bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); });
}

}  // namespace

bool IsGoBetween(const Method& method) {
  if (method.code == Code::kJava) {
    return StartsWithAny(method.name, {"java.", "javax.", "jdk.", "sun.", "com.sun."});
  }
  if (method.code == Code::kScript) return method.is_installed;
  // Without its parameters, and without the result that a template's name begins with.
  std::string_view name = std::string_view(method.name).substr(0, method.name.find_first_of("(<"));
  if (name.starts_with("operator new")) return true;
  // Rust's "<u8 as alloc::Trait>::name" is of the crate that it names first.
  if (method.name.starts_with('<')) {
    name = method.name;
    name.remove_prefix(name.find_last_of(" <&[(", name.find("::")) + 1);
    name = name.substr(0, name.find_first_of(" <>"));
  }
  name.remove_prefix(name.rfind(' ') + 1);
  return method.code != Code::kNative ||
         StartsWithAny(method.library, {"libc.so", "libc-2", "libpthread", "libstdc++.so",
                                        "libc++.so", "libc++abi.so", "libjemalloc.so",
                                        "libtcmalloc", "libmimalloc.so", "libtailfin.so"}) ||
         StartsWithAny(name, {"std::", "__gnu_cxx::", "__gthread_",
                              "alloc::", "core::", "hashbrown::", "__rust", "__rdl_"}) ||
         std::ranges::any_of(kWrapperFamilies,
                             [&](const WrapperFamily& family) { return IsInFamily(name, family); });
}

MethodId SiteOf(const CallTree& tree, NodeId stack) {
  for (NodeId node = stack; node != kRoot; node = tree.parent(node)) {
    if (!IsGoBetween(tree.method(tree.method_of(node)))) return tree.method_of(node);
  }
  return tree.method_of(stack);
}

}  // namespace tailfin::analysis
