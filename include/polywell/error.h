#pragma once

#include <stdexcept>

namespace polywell {

/// A mistake in what Polywell was given, or something missing from the machine.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A fault in Polywell itself.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace polywell
