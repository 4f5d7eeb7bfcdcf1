#pragma once

#include "polywell/tensor.h"
#include "support/error.h"

namespace polywell::frontend {

/// An Error whose message already starts with a place in the user's source.
class LocatedError : public Error {
 public:
  LocatedError(Location location, std::string_view message)
      : Error(fmt::format("{}:{}: {}", location.file, location.line, message)) {}
};

/// Runs `body`. An error of the user's that has no place yet gets this one, and the subject if any.
template <class Body>
auto located(Location location, std::string_view subject, const Body& body) {
  try {
    return body();
  } catch (const InternalError&) {
    throw;
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(location,
                       fmt::format("{}{}{}", subject, subject.empty() ? "" : ": ", error.what()));
  }
}

}  // namespace polywell::frontend
