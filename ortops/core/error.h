#pragma once

#include <new>
#include <sstream>
#include <stdexcept>
#include <string>

namespace ortops {

// A fault in the caller's input. Any other exception is a failure of the machine.
class InvalidArgument : public std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

template <class... Parts>
std::string concatenate(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw InvalidArgument(concatenate(parts...));
}

// An exception, as a value that can cross a C interface. Making one allocates nothing.
struct Failure {
  enum Kind { kNone, kInvalidArgument, kOutOfMemory, kOther } kind = kNone;
  const char* message = "";  // Valid until the thread's next failure.
};

Failure describe_failure(Failure::Kind kind, const char* name, const char* cause) noexcept;

// Runs `body`, and puts `name` before the message of what it throws.
template <class Body>
Failure attempt(const char* name, const Body& body) noexcept {
  try {
    body();
    return {};
  } catch (const InvalidArgument& error) {
    return describe_failure(Failure::kInvalidArgument, name, error.what());
  } catch (const std::bad_alloc&) {
    return describe_failure(Failure::kOutOfMemory, name, "there is not enough memory");
  } catch (const std::exception& error) {
    return describe_failure(Failure::kOther, name, error.what());
  }
}

}  // namespace ortops
