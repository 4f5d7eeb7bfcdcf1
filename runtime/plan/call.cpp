#include "runtime/plan/call.h"

#include <algorithm>

#include "runtime/cuda/context.h"
#include "runtime/plan/view_bytes.h"
#include "support/error.h"
#include "support/scope_exit.h"

namespace polywell::runtime {
namespace {

bool holds(Guard::Relation relation, int64_t left, int64_t right) {
  switch (relation) {
    case Guard::Relation::Equal: return left == right;
    case Guard::Relation::AtLeast: return left >= right;
    case Guard::Relation::MultipleOf:
      return right > 0 && ((right & (right - 1)) == 0 ? left & (right - 1) : left % right) == 0;
  }
  return false;
}

std::string describe_broken(const Guard& guard, int64_t left, int64_t right) {
  constexpr std::string_view kRelations[] = {"", "at least ", "a multiple of "};
  return fmt::format("{} is {}, but must be {}{}{}", guard.subject, left,
                     kRelations[static_cast<int>(guard.relation)], right, guard.reason);
}

std::string describe_kind(const Argument& argument) {
  if (argument.is_tensor()) return "a tensor";
  return argument.kind == Argument::Kind::Int ? "an integer" : "a float";
}

/// Calls `visit(view, what, position)` for each tensor.
void for_each_tensor(Arguments arguments, const std::optional<Views>& outputs, const auto& visit) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].is_tensor()) visit(arguments[i].view, "argument", i);
  }
  for (size_t i = 0; outputs && i < outputs->size(); ++i) visit((*outputs)[i], "output", i);
}

}  // namespace

std::string argument_label(size_t position, std::string_view name) {
  return fmt::format("argument {} ({})", position, name);
}

std::string output_label(size_t position, std::string_view name) {
  return fmt::format("output {} ({})", position, name);
}

Call::Call(Arguments arguments, std::optional<Views> outputs)
    : arguments_(arguments), outputs_(outputs) {
  for_each_tensor(arguments_, outputs_, [](const View& view, const char* what, size_t position) {
    const std::string_view defect = defect_of(view);
    if (!defect.empty()) fail("{} {} {}", what, position, defect);
  });
}

Device Call::locate(const Stream& stream) {
  if (stream.has_device()) device_ = stream.device();
  for_each_tensor(arguments_, outputs_, [&](const View& view, const char* what, size_t position) {
    if (!device_) device_ = view.device;
    if (view.device != *device_) {
      fail("{} {} is on the device {}, but {} is on {}", what, position, view.device.name(),
           stream.has_device() ? "the stream" : "the first tensor", device_->name());
    }
  });
  if (!device_) fail("a call without tensors needs a device or a stream to run on");
  return *device_;
}

Device Call::locate_specs(const Stream& stream) {
  std::vector<Argument> tensors;
  std::ranges::copy_if(arguments_, std::back_inserter(tensors), [](const Argument& argument) {
    return argument.is_tensor() && !is_spec(argument.view);
  });
  const bool is_anywhere = tensors.empty() && !stream.has_device();
  device_ = is_anywhere ? Device::cpu() : Call(tensors, std::nullopt).locate(stream);
  return *device_;
}

bool Call::try_bind(const Executable& plan, bool at_its_best) {
  plan_ = &plan;
  const size_t inputs = plan.data().inputs.size();
  const size_t outputs = plan.data().output_names.size();
  if (arguments_.size() != inputs) {
    return refuse([&] {
      return fmt::format("it takes {} arguments, but got {}", inputs, arguments_.size());
    });
  }
  if (outputs_ && outputs_->size() != outputs) {
    return refuse(
        [&] { return fmt::format("it has {} outputs, but got {}", outputs, outputs_->size()); });
  }
  if (!suits_device()) return false;
  for (const Program& program : plan.data().programs) {
    const Verdict verdict = judge(program, at_its_best);
    if (verdict == Verdict::Fits) return true;
    // A fallback is slow, so only a lack of room makes it the best.
    if (verdict == Verdict::Refused && at_its_best) break;
  }
  return false;
}

void Call::bind(const Executable& plan) {
  std::string reason;
  reason_ = &reason;
  const ScopeExit forgetter([&] { reason_ = nullptr; });
  if (!try_bind(plan, false)) fail("{}: {}", plan.data().name, reason);
}

std::string Call::objection_to(const Executable& plan, bool at_its_best) {
  std::string reason;
  reason_ = &reason;
  const ScopeExit forgetter([&] { reason_ = nullptr; });
  return try_bind(plan, at_its_best) ? "" : reason;
}

Call::Verdict Call::judge(const Program& program, bool at_its_best) {
  program_ = &program;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (!suits_parameter(i, at_its_best)) return Verdict::Refused;
  }
  if (!suits_guards(at_its_best)) return Verdict::Refused;
  for (size_t i = 0; outputs_ && i < outputs_->size(); ++i) {
    if (!suits_output(i, at_its_best)) return Verdict::Refused;
  }
  return has_room() ? Verdict::Fits : Verdict::NoRoom;
}

bool Call::suits_device() {
  const Target& target = plan_->data().target;
  if (!device_) return true;
  const int sm = device_->kind == Device::Kind::Cpu ? 0 : Gpu::of(*device_).target.sm;
  if (sm == 0 && target.sm == 0) {
    const std::string& objection = plan_->objection_of_processor();
    return objection.empty() || refuse([&] { return objection; });
  }
  return runs_on(target.sm, sm) || refuse([&] {
           return fmt::format("the plan was compiled for {}, but the device {} is {}",
                              target.name(), device_->name(),
                              sm == 0 ? "the host" : device_->target().name());
         });
}

bool Call::suits_parameter(size_t position, bool at_its_best) {
  const Argument& given = arguments_[position];
  const InputInfo& input = plan_->data().inputs[position];
  const Parameter& parameter = program_->parameters[position];
  const auto label = [&] { return argument_label(position, input.name); };
  const auto differs = [&](std::string_view what, const auto& actual, const auto& expected) {
    return fmt::format("{} {} {}, but the plan needs {}", label(), what, actual, expected);
  };

  if (given.kind != input.example.kind) {
    // A new trace may promote differently, but a float parameter takes any number.
    const bool is_number = !given.is_tensor() && !input.example.is_tensor();
    if (is_number && parameter.dtype == f64 && !at_its_best) return true;
    return refuse(
        [&] { return differs("is", describe_kind(given), describe_kind(input.example)); });
  }
  if (!given.is_tensor()) return true;
  const View& view = given.view;
  if (view.dtype != parameter.dtype) {
    return refuse(
        [&] { return differs("has dtype", name_of(view.dtype), name_of(parameter.dtype)); });
  }
  if (view.rank() != parameter.rank) {
    return refuse([&] { return differs("has rank", view.rank(), parameter.rank); });
  }
  return suits_address(view, parameter.alignment, at_its_best, label);
}

bool Call::suits_address(const View& view, int alignment, bool at_its_best, const auto& label) {
  const int actual = alignment_of(view.data);
  if (actual == alignment || view.elements() == 0) return true;
  // Full alignment is worth a new kernel; the steps below it would multiply the variants.
  if (actual > alignment) return actual < 16 || !at_its_best;
  return refuse([&] {
    return fmt::format("the address of {} is aligned to {} bytes, but the plan needs {}", label(),
                       actual, alignment);
  });
}

bool Call::suits_guards(bool at_its_best) {
  registers_.reserve(program_->code.size());
  const bool is_exact = evaluate(program_->code, arguments_, registers_.data());
  for (const Guard& guard : program_->guards) {
    const int64_t left = registers_[guard.left];
    const int64_t right = registers_[guard.right];
    if (!holds(guard.relation, left, right) && (guard.required || at_its_best)) {
      return refuse([&] { return describe_broken(guard, left, right); });
    }
  }
  return is_exact ||
         refuse([] { return "the sizes are too large: their products overflow 64 bits"; });
}

bool Call::suits_output(size_t position, bool at_its_best) {
  const View& view = (*outputs_)[position];
  const Output& output = program_->outputs[position];
  const Place& place = output.place;
  const auto label = [&] { return output_label(position, plan_->data().output_names[position]); };

  bool is_same = view.dtype == place.dtype && view.sizes.size() == place.sizes.size();
  for (size_t axis = 0; is_same && axis < place.sizes.size(); ++axis) {
    is_same = view.sizes[axis] == registers_[place.sizes[axis]] &&
              (view.strides[axis] == registers_[place.strides[axis]] || view.sizes[axis] == 1 ||
               view.elements() == 0);
  }
  if (!is_same) {
    return refuse([&] {
      return fmt::format("{} is {}, but the plan writes {}", label(), to_string(view),
                         to_string(output_spec(position)));
    });
  }
  if (!program_->is_alias(position)) {
    return suits_address(view, output.alignment, at_its_best, label);
  }
  return view.data == output_spec(position).data || view.elements() == 0 || refuse([&] {
           return label() +
                  " is an alias of an argument in this plan: pass the view that output_specs gives";
         });
}

bool Call::has_room() {
  if (!device_ || device_->kind == Device::Kind::Cpu || !program_->needs_room()) return true;
  const ContextScope context(*device_);
  const Residence& residence = plan_->residence(*program_, *context);
  for (const Step& step : program_->steps) {
    const auto* launch = std::get_if<Launch>(&step);
    if (launch == nullptr) continue;
    const int64_t most = residence.functions[launch->kernel].most_blocks;
    if (registers_[launch->blocks] <= most) continue;
    return refuse([&] {
      const LaunchInfo& info = program_->kernels[launch->kernel].info;
      if (info.shared_bytes > context->gpu.target.shared_per_block) {
        return fmt::format("the kernel {} needs {} bytes of shared memory, but {} has {}",
                           info.name, info.shared_bytes, device_->name(),
                           context->gpu.target.shared_per_block);
      }
      return fmt::format("the kernel {} needs room for {} blocks, but {} with its {} SMs holds {}",
                         info.name, registers_[launch->blocks], device_->name(),
                         context->gpu.target.processors, most);
    });
  }
  return true;
}

void Call::evaluate_report() {
  std::vector<HostInstruction> code = program_->code;
  code.insert(code.end(), program_->report.code.begin(), program_->report.code.end());
  registers_.reserve(code.size());
  evaluate(code, arguments_, registers_.data());
}

View Call::view_at(const Place& place, void* buffer) const {
  const uintptr_t offset = static_cast<uintptr_t>(registers_[place.offset]) * size_of(place.dtype);
  View view;
  view.data = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(buffer) + offset);
  view.dtype = place.dtype;
  view.device = device_.value_or(Device::cpu());
  for (const Register size : place.sizes) view.sizes.push_back(registers_[size]);
  for (const Register stride : place.strides) view.strides.push_back(registers_[stride]);
  return view;
}

View Call::output_spec(size_t output) const {
  const Place& place = program_->outputs[output].place;
  if (!program_->is_alias(output)) return view_at(place, nullptr);
  return view_at(place, arguments_[program_->buffers[place.buffer].position].view.data);
}

}  // namespace polywell::runtime
