#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/plan/executable.h"
#include "support/small_buffer.h"

namespace polywell::runtime {

/// One call's arguments, matched against plans until one fits. It lives on the caller's stack, and
/// up to the size of a large graph it allocates nothing.
class Call {
 public:
  /// Throws if a view describes no tensor. Without `outputs`, the call is to allocate them.
  Call(Arguments arguments, std::optional<Views> outputs);

  /// Finds the one device that the tensors and the stream are on, which plans must then suit.
  /// Without this step the tensors may be mere specs.
  Device locate(const Stream& stream);

  /// Likewise, but specs are wherever the rest is, and by default on the CPU.
  Device locate_specs(const Stream& stream);

  /// Binds the plan if it is valid for the call and, where `at_its_best`, a new one would not be
  /// faster.
  bool try_bind(const Executable& plan, bool at_its_best);

  /// Binds the plan, or throws an Error that says why the call does not fit it.
  void bind(const Executable& plan);

  /// Why `try_bind` would fail; empty if it would not.
  std::string objection_to(const Executable& plan, bool at_its_best);

  Arguments arguments() const { return arguments_; }
  const std::optional<Views>& outputs() const { return outputs_; }

  // The rest needs a bound plan.

  const Executable& plan() const { return *plan_; }
  const Program& program() const { return *program_; }
  int64_t operator[](Register r) const { return registers_[r]; }

  /// Computes the registers of the program's report as well.
  void evaluate_report();

  /// The tensor at `place`, given where its buffer starts.
  View view_at(const Place& place, void* buffer) const;
  View output_spec(size_t output) const;

 private:
  enum class Verdict : uint8_t { Fits, Refused, NoRoom };

  Verdict judge(const Program& program, bool at_its_best);
  bool suits_device();
  bool suits_parameter(size_t position, bool at_its_best);
  bool suits_guards(bool at_its_best);
  bool suits_output(size_t position, bool at_its_best);
  bool has_room();
  bool suits_address(const View& view, int alignment, bool at_its_best, const auto& label);

  /// Returns false. Only those who ask for the words pay for them.
  bool refuse(const auto& describe) {
    if (reason_ != nullptr) *reason_ = describe();
    return false;
  }

  Arguments arguments_;
  std::optional<Views> outputs_;
  std::optional<Device> device_;
  const Executable* plan_ = nullptr;
  const Program* program_ = nullptr;
  std::string* reason_ = nullptr;
  SmallBuffer<int64_t, 1024> registers_;
};

/// Whether code for one architecture runs on another, if need be through its PTX. A CPU's is 0.
inline bool runs_on(int compiled_for, int sm) {
  return compiled_for == 0 ? sm == 0 : sm >= compiled_for;
}

/// "argument 1 (w)" and "output 0 (y)", for messages.
std::string argument_label(size_t position, std::string_view name);
std::string output_label(size_t position, std::string_view name);

}  // namespace polywell::runtime
