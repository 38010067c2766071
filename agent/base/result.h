// A value or an error. Libraries return errors, and the top of each program reports them once.
//
//   Result<int> read_slots(std::string_view text) {
//     BINDD_ASSIGN(const auto slots, parse_integer(text, 1, 64).context("-slots"));
//     return static_cast<int>(slots);
//   }
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace bindd {

// Each kind's value is the exit code that it causes.
enum class ErrorKind {
  kInvalid = 64,
  kNever = 65,
  kNotFound = 66,
  kUnreachable = 69,
  kEnforcement = 71,
  kBusy = 75,
  kDenied = 77,
  kConfig = 78,
};

struct Error {
  ErrorKind kind = ErrorKind::kInvalid;
  std::string message;

  bool is_refusal() const { return kind == ErrorKind::kBusy || kind == ErrorKind::kNever; }
  int exit_code() const { return static_cast<int>(kind); }
};

inline Error invalid(std::string message) { return {ErrorKind::kInvalid, std::move(message)}; }

// "what: No such file or directory", from the present errno.
Error errno_error(ErrorKind kind, std::string_view what);

struct Done {};

// `E` may be a subclass of Error that has more detail.
template <typename T = Done, typename E = Error>
class [[nodiscard]] Result {
 public:
  Result(const T& value) : value_(value) {}
  Result(T&& value) : value_(std::move(value)) {}
  Result(E error) : error_(std::move(error)) {}
  Result(Error error)
    requires(!std::is_same_v<E, Error>)
      : error_{std::move(error)} {}

  explicit operator bool() const { return value_.has_value(); }
  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }
  const E& error() const { return error_; }

  // Puts "where: " before an error's message.
  Result context(std::string_view where) && {
    if (!value_) error_.message.insert(0, ": ").insert(0, where);
    return std::move(*this);
  }

 private:
  std::optional<T> value_;
  E error_;
};

}  // namespace bindd

// Returns the error of a Result from the calling function.
#define BINDD_TRY(expression) \
  if (const auto& tried = (expression); !tried) return tried.error()

// Like BINDD_TRY, and on success moves the value into `target`, which may be a declaration.
#define BINDD_ASSIGN(target, expression) \
  BINDD_ASSIGN_VIA(BINDD_PASTE(result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define BINDD_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                        \
  if (!result) return result.error();                \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define BINDD_PASTE(a, b) BINDD_PASTE_EXPANDED(a, b)
#define BINDD_PASTE_EXPANDED(a, b) a##b
