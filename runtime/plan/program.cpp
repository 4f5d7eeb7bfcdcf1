#include "runtime/plan/program.h"

#include <algorithm>

#include "support/overloaded.h"

namespace polywell::runtime {
namespace {

using std::ranges::all_of;

bool exists(DType dtype) { return dtype <= f64; }
bool is_alignment(int bytes) { return bytes >= 1 && bytes <= 16 && (bytes & (bytes - 1)) == 0; }

class Validator {
 public:
  Validator(const PlanData& plan, const Program& program) : plan_(plan), program_(program) {}

  bool valid_program() const {
    const Report& report = program_.report;
    const auto reported = [&](Register r) { return r < program_.code.size() + report.code.size(); };
    return program_.parameters.size() == plan_.inputs.size() &&
           program_.outputs.size() == plan_.output_names.size() && valid(program_.parameters) &&
           valid_code(program_.code, 0) && valid(program_.guards) && valid(program_.buffers) &&
           valid(program_.outputs) && valid(program_.kernels) && valid(program_.steps) &&
           valid(program_.workspace_bytes) && valid_code(report.code, program_.code.size()) &&
           report.group_bytes.size() == report.groups.size() &&
           all_of(report.group_bytes, reported) && reported(report.floor_bytes);
  }

 private:
  template <class Item>
  bool valid(const std::vector<Item>& items) const {
    return all_of(items, [&](const Item& item) { return valid(item); });
  }

  bool valid_code(std::span<const HostInstruction> code, size_t position) const {
    return all_of(code, [&](const HostInstruction& instruction) {
      const auto [op, a, b] = instruction;
      const size_t known = position++;
      if (op == HostOp::Constant) return true;
      if (op <= HostOp::RealArgument) return a < plan_.inputs.size() && b < Dims::kCapacity;
      return op <= kLastHostOp && a < known && b < known;
    });
  }

  bool valid(Register r) const { return r < program_.code.size(); }

  static bool valid(const Parameter& parameter) {
    return exists(parameter.dtype) && parameter.rank <= Dims::kCapacity &&
           is_alignment(parameter.alignment);
  }

  bool valid(const Guard& guard) const {
    return valid(guard.left) && valid(guard.right) && guard.relation <= Guard::Relation::MultipleOf;
  }

  bool valid(const Buffer& buffer) const {
    switch (buffer.kind) {
      case Buffer::Kind::Argument: return buffer.position < plan_.inputs.size();
      case Buffer::Kind::Output: return buffer.position < program_.outputs.size();
      case Buffer::Kind::Workspace: return valid(buffer.position);
    }
    return false;
  }

  bool valid(const Place& place) const {
    return place.buffer < program_.buffers.size() && exists(place.dtype) && valid(place.offset) &&
           place.sizes.size() == place.strides.size() && place.sizes.size() <= Dims::kCapacity &&
           valid(place.sizes) && valid(place.strides);
  }

  bool valid(const Output& output) const {
    return valid(output.place) && is_alignment(output.alignment);
  }

  static bool valid(const Kernel& kernel) {
    constexpr uint32_t kMostParameterBytes = 1 << 24;
    // The name goes into the paths of dumps.
    return kernel.info.name.find('/') == std::string::npos && kernel.info.cluster >= 1 &&
           kernel.parameter_bytes <= kMostParameterBytes &&
           all_of(kernel.parameter_offsets,
                  [&](uint32_t at) { return at < kernel.parameter_bytes; });
  }

  bool valid(const Slot& slot, const Kernel& kernel) const {
    if (uint64_t{slot.offset} + slot.bytes() > kernel.parameter_bytes) return false;
    if (slot.kind == Slot::Kind::Buffer) return slot.source < program_.buffers.size();
    return slot.kind <= Slot::Kind::Word64 ? valid(slot.source)
                                           : slot.kind <= Slot::Kind::ErrorFlag;
  }

  static bool valid(const Estimate& estimate) {
    const timing::Profile& profile = estimate.profile;
    return estimate.processors >= 1 && profile.blocks >= 1 && profile.warps >= 1 &&
           profile.blocks_per_sm >= 1;
  }

  bool valid(const Step& step) const {
    return match(
        step,
        [&](const Launch& launch) {
          return launch.kernel < program_.kernels.size() && valid(launch.blocks) &&
                 valid(launch.work) && (!launch.estimate || valid(*launch.estimate)) &&
                 all_of(
                     launch.slots,
                     [&](const Slot& slot) {
                       return valid(slot, program_.kernels[launch.kernel]);
                     });
        },
        [&](const Callout& callout) { return valid(callout.operands) && valid(callout.results); });
  }

  const PlanData& plan_;
  const Program& program_;
};

}  // namespace

bool Program::needs_room() const {
  return std::ranges::any_of(kernels, [](const Kernel& kernel) {
    return kernel.info.cooperative || kernel.info.cluster > 1 ||
           kernel.info.shared_bytes > kPortableSharedBytes;
  });
}

bool is_well_formed(const PlanData& plan) {
  const auto valid_input = [](const InputInfo& input) {
    const View& view = input.example.view;
    return input.example.kind <= Argument::Kind::Int && exists(view.dtype) &&
           view.sizes.size() == view.strides.size();
  };
  return !plan.programs.empty() && all_of(plan.inputs, valid_input) &&
         all_of(plan.programs,
                [&](const Program& p) { return Validator(plan, p).valid_program(); });
}

}  // namespace polywell::runtime
