#include "support/error.h"

namespace polywell {

void internal_error(std::string_view what, std::source_location where) {
  std::string_view file = where.file_name();
  file.remove_prefix(file.rfind('/') + 1);
  throw InternalError(fmt::format("internal error at {}:{}: {}", file, where.line(), what));
}

}  // namespace polywell
