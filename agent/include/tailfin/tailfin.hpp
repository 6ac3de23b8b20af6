// Tailfin's C++ API, for C++17 and later. Link with -ltailfin.
//
//   struct Request { std::int64_t id; std::int32_t status; std::string_view path; };
//   TAILFIN_EVENT(Request, "app.Request", id, status, path);
//
//   void serve() {
//     TAILFIN_SCOPE("serve");
//     bool committed = tailfin::emit(Request{7, 200, "/index"});
//   }
//
// Fields are integers, enums, floats, booleans and strings. The first event of a type allocates;
// later ones do not, and may be emitted in a signal handler.
#pragma once

#include <tailfin/tailfin.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <type_traits>

// Describes an event of up to 32 fields. It goes in the namespace of the struct.
#define TAILFIN_EVENT(Type, ...) TAILFIN_DETAIL_EVENT(Type, 0, __VA_ARGS__, )
// The same, for an event that carries the stack of its caller.
#define TAILFIN_EVENT_WITH_STACK(Type, ...) TAILFIN_DETAIL_EVENT(Type, TAILFIN_STACK, __VA_ARGS__, )

// A duration event from here to the end of the enclosing scope. `name` is a constant, such as
// a literal or __func__.
#define TAILFIN_SCOPE(name) TAILFIN_DETAIL_SCOPE(name, TAILFIN_DURATION)
#define TAILFIN_SCOPE_WITH_STACK(name) TAILFIN_DETAIL_SCOPE(name, TAILFIN_DURATION | TAILFIN_STACK)

namespace tailfin {
namespace detail {

template <class T>
constexpr tailfin_kind kind_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return TAILFIN_BOOL;
  } else if constexpr (std::is_enum_v<T>) {
    return kind_of<std::underlying_type_t<T>>();
  } else if constexpr (std::is_integral_v<T>) {
    static_assert(sizeof(T) <= 8, "an integer field has at most 64 bits");
    if (std::is_signed_v<T>) return sizeof(T) <= 4 ? TAILFIN_INT32 : TAILFIN_INT64;
    return sizeof(T) <= 4 ? TAILFIN_UINT32 : TAILFIN_UINT64;
  } else if constexpr (std::is_floating_point_v<T>) {
    return std::is_same_v<T, float> ? TAILFIN_FLOAT : TAILFIN_DOUBLE;
  } else {
    static_assert(std::is_convertible_v<const T&, std::string_view>,
                  "a field is an integer, enum, float, boolean or string");
    return TAILFIN_STRING;
  }
}

template <class T>
void store(const T& field, tailfin_value& value) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    value.integer = static_cast<std::int64_t>(field);  // NOLINT(bugprone-signed-char-misuse)
  } else if constexpr (std::is_floating_point_v<T>) {
    value.real = static_cast<double>(field);
  } else if constexpr (std::is_array_v<T>) {
    value = tailfin_text(field, strnlen(field, sizeof field));
  } else if constexpr (std::is_pointer_v<T>) {
    value = tailfin_string(field);
  } else {
    const std::string_view text = field;
    value = tailfin_text(text.empty() ? "" : text.data(), text.size());
  }
}

// The macros pass each field as a name and a value.
template <class Field>
struct Named {
  const char* name;
  Field value;
};

// A scalar by value, since a bit-field or packed member has no address to refer to.
template <class T>
using Held = std::conditional_t<std::is_scalar_v<T>, T, const T&>;
template <class T>
using Plain = std::remove_cv_t<std::remove_reference_t<T>>;

template <class Event>
struct Emitter {
  template <class... Fields>
  [[gnu::always_inline]] bool operator()(const char* name, unsigned flags,
                                         const Named<Fields>&... fields) const {
    static tailfin_type* const type = tailfin_define(
        name, flags,
        std::array<tailfin_field, sizeof...(Fields)>{{{fields.name, kind_of<Plain<Fields>>()}...}}
            .data(),
        sizeof...(Fields));
    tailfin_value values[sizeof...(Fields) + 1];
    if constexpr (sizeof...(Fields) == 0) values[0] = tailfin_int(0);
    [[maybe_unused]] tailfin_value* next = values;
    (store(fields.value, *next++), ...);
    return tailfin_emit(type, values);
  }
};

template <class GetType>
class Scope {
 public:
  explicit Scope(GetType get_type)
      : get_type_(get_type), start_(tailfin_is_recording() ? tailfin_now() : 0) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  [[gnu::always_inline]] ~Scope() {
    if (start_ != 0) tailfin_emit_since(get_type_(), start_, nullptr);
  }

 private:
  GetType get_type_;
  std::uint64_t start_;
};

}  // namespace detail

// True means committed: the event now survives even SIGKILL. False means that recording or this
// type is off, or that the event was dropped and counted.
template <class Event>
[[gnu::always_inline]] inline bool emit(const Event& event) {
  return tailfin_is_recording() && tailfin_describe(event, detail::Emitter<Event>{});
}

// A request, by the 128-bit trace id and the 64-bit span id of W3C Trace Context.
struct Context {
  std::uint64_t trace_high = 0;
  std::uint64_t trace_low = 0;
  std::uint64_t span = 0;
};

// The calling thread's samples and events carry it from now on. An empty one is none.
inline void set_context(const Context& context) {
  tailfin_set_context(context.trace_high, context.trace_low, context.span);
}

// Sets a context until the end of the scope, and then that of the enclosing ContextScope, or none.
class ContextScope {
 public:
  explicit ContextScope(const Context& context) : outer_(innermost_) {
    set_context(innermost_ = context);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { set_context(innermost_ = outer_); }

 private:
  static inline thread_local Context innermost_;
  Context outer_;
};

}  // namespace tailfin

#define TAILFIN_DETAIL_JOIN(a, b) TAILFIN_DETAIL_PASTE(a, b)
#define TAILFIN_DETAIL_PASTE(a, b) a##b

// The name is taken outside the lambda, in which __func__ would be "operator()".
#define TAILFIN_DETAIL_SCOPE(name, flags)                                                \
  constexpr const char* TAILFIN_DETAIL_JOIN(tailfin_name_, __LINE__) = name;             \
  const ::tailfin::detail::Scope TAILFIN_DETAIL_JOIN(tailfin_scope_, __LINE__)([] {      \
    static tailfin_type* const type =                                                    \
        tailfin_define(TAILFIN_DETAIL_JOIN(tailfin_name_, __LINE__), flags, nullptr, 0); \
    return type;                                                                         \
  })

#define TAILFIN_DETAIL_EVENT(Type, flags, name, ...)                                      \
  template <class Visitor>                                                                \
  [[gnu::always_inline]] inline bool tailfin_describe([[maybe_unused]] const Type& event, \
                                                      Visitor visitor) {                  \
    return visitor(name, flags TAILFIN_DETAIL_FIELDS(__VA_ARGS__));                       \
  }                                                                                       \
  static_assert(true)

#define TAILFIN_DETAIL_FIELD(field) \
  , ::tailfin::detail::Named<::tailfin::detail::Held<decltype(event.field)>> { #field, event.field }

// The preprocessor has no loop. Every list of fields ends with an empty argument.
// clang-format off
#define TAILFIN_DETAIL_FIELDS(...) \
  TAILFIN_DETAIL_JOIN(TAILFIN_DETAIL_F, TAILFIN_DETAIL_COUNT(__VA_ARGS__))(__VA_ARGS__)
#define TAILFIN_DETAIL_COUNT(...) TAILFIN_DETAIL_PICK(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, \
  25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, \
  )
#define TAILFIN_DETAIL_PICK(_0, _1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, _12, _13, _14, \
  _15, _16, _17, _18, _19, _20, _21, _22, _23, _24, _25, _26, _27, _28, _29, _30, _31, _32, \
  count, ...) count
#define TAILFIN_DETAIL_F0(end)
#define TAILFIN_DETAIL_F1(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F0(__VA_ARGS__)
#define TAILFIN_DETAIL_F2(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F1(__VA_ARGS__)
#define TAILFIN_DETAIL_F3(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F2(__VA_ARGS__)
#define TAILFIN_DETAIL_F4(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F3(__VA_ARGS__)
#define TAILFIN_DETAIL_F5(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F4(__VA_ARGS__)
#define TAILFIN_DETAIL_F6(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F5(__VA_ARGS__)
#define TAILFIN_DETAIL_F7(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F6(__VA_ARGS__)
#define TAILFIN_DETAIL_F8(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F7(__VA_ARGS__)
#define TAILFIN_DETAIL_F9(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F8(__VA_ARGS__)
#define TAILFIN_DETAIL_F10(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F9(__VA_ARGS__)
#define TAILFIN_DETAIL_F11(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F10(__VA_ARGS__)
#define TAILFIN_DETAIL_F12(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F11(__VA_ARGS__)
#define TAILFIN_DETAIL_F13(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F12(__VA_ARGS__)
#define TAILFIN_DETAIL_F14(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F13(__VA_ARGS__)
#define TAILFIN_DETAIL_F15(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F14(__VA_ARGS__)
#define TAILFIN_DETAIL_F16(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F15(__VA_ARGS__)
#define TAILFIN_DETAIL_F17(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F16(__VA_ARGS__)
#define TAILFIN_DETAIL_F18(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F17(__VA_ARGS__)
#define TAILFIN_DETAIL_F19(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F18(__VA_ARGS__)
#define TAILFIN_DETAIL_F20(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F19(__VA_ARGS__)
#define TAILFIN_DETAIL_F21(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F20(__VA_ARGS__)
#define TAILFIN_DETAIL_F22(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F21(__VA_ARGS__)
#define TAILFIN_DETAIL_F23(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F22(__VA_ARGS__)
#define TAILFIN_DETAIL_F24(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F23(__VA_ARGS__)
#define TAILFIN_DETAIL_F25(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F24(__VA_ARGS__)
#define TAILFIN_DETAIL_F26(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F25(__VA_ARGS__)
#define TAILFIN_DETAIL_F27(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F26(__VA_ARGS__)
#define TAILFIN_DETAIL_F28(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F27(__VA_ARGS__)
#define TAILFIN_DETAIL_F29(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F28(__VA_ARGS__)
#define TAILFIN_DETAIL_F30(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F29(__VA_ARGS__)
#define TAILFIN_DETAIL_F31(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F30(__VA_ARGS__)
#define TAILFIN_DETAIL_F32(f, ...) TAILFIN_DETAIL_FIELD(f) TAILFIN_DETAIL_F31(__VA_ARGS__)
// clang-format on
