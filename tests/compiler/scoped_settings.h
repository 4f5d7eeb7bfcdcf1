#pragma once

#include "polywell/settings.h"

namespace polywell::test {

class ScopedSettings {
 public:
  explicit ScopedSettings(const Settings& temporary) { configure(temporary); }
  ScopedSettings(const ScopedSettings&) = delete;
  ScopedSettings& operator=(const ScopedSettings&) = delete;
  ~ScopedSettings() { configure(before_); }

 private:
  Settings before_ = settings();
};

}  // namespace polywell::test
