// The walk over a kernel's statements: scopes, labels and the inlining of calls.
#include "simulator/ptx/decoder.h"

#include <algorithm>
#include <utility>

#include "simulator/fault.h"
#include "simulator/isa/instruction_set.h"

namespace polywell::simulator {
namespace {

constexpr size_t kMaxSteps = 1 << 22;
constexpr uint32_t kMaxRegisterNames = 1 << 22;
constexpr uint32_t kMaxSpaceBytes = 512 << 10;  // The most local memory that a thread can have.

// Appends a variable to a space that holds `used` bytes so far, and returns its offset.
uint32_t append(uint32_t& used, const Variable& variable) {
  const uint64_t offset = round_up(used, variable.alignment);
  if (offset + variable.bytes > kMaxSpaceBytes) {
    fail(CUDA_ERROR_INVALID_PTX, "the PTX variable {} is too large for its space", variable.name);
  }
  used = offset + variable.bytes;
  return offset;
}

}  // namespace

Decoder::Decoder(const ModuleSyntax& module, const VariableAddresses& addresses)
    : module_(module), addresses_(addresses) {
  constant(kPredicate, kAllLanes);  // Register 0, the guard of what has none.
}

Kernel Decoder::decode(const ModuleSyntax& module, const FunctionSyntax& entry,
                       const VariableAddresses& addresses) {
  Decoder decoder(module, addresses);
  Kernel& kernel = decoder.kernel_;
  kernel.name = entry.name;
  kernel.bounds = entry.bounds;
  Names parameters;
  for (const Variable& parameter : entry.parameters) {
    const uint32_t offset = append(kernel.parameter_bytes, parameter);
    kernel.parameters.push_back({offset, static_cast<uint32_t>(parameter.bytes)});
    parameters.emplace(parameter.name, Symbol{Symbol::Kind::Variable, Space::Param, offset});
  }
  decoder.decode_body(entry, std::move(parameters));
  kernel.code.push_back({.flow = Flow::Exit, .line = entry.body.back().line});
  kernel.local_bytes = round_up(kernel.local_bytes, 32);

  for (Instruction& instruction : kernel.code) {
    if (instruction.flow == Flow::Branch) {
      instruction.immediate = decoder.label_positions_[instruction.immediate];
    }
  }
  decoder.mark_first_uses_of_loads();
  allocate_registers(kernel, decoder.registers_);
  return std::move(kernel);
}

const Decoder::Symbol* Decoder::find(std::string_view name) {
  const std::string key(name);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(key); found != scope->end()) return &found->second;
  }
  if (const auto found = module_names_.find(key); found != module_names_.end()) {
    return &found->second;
  }
  // Placing a module's variable at its first use charges a kernel only for its own shared memory.
  const auto variable = std::ranges::find(module_.variables, name, &Variable::name);
  if (variable == module_.variables.end()) return nullptr;
  return &module_names_.emplace(key, place(*variable)).first->second;
}

Decoder::Symbol Decoder::place(const Variable& variable) {
  using enum Symbol::Kind;
  switch (variable.space) {
    case Space::Register:
      return {Register, Space::Register, add_register({.kind = register_class(variable.type)})};
    case Space::Shared:
      return {Variable, Space::Shared,
              variable.bytes == 0 ? kDynamicSharedStart : append(kernel_.shared_bytes, variable)};
    case Space::Local:
    case Space::Param: return {Variable, Space::Local, append(kernel_.local_bytes, variable)};
    case Space::Generic:
    case Space::Global:
    case Space::Const: break;
  }
  const auto found = addresses_.find(variable.name);
  if (found == addresses_.end()) {
    fail(CUDA_ERROR_INVALID_PTX, "the PTX variable {} must be declared outside functions",
         variable.name);
  }
  return {Variable, variable.space, found->second};
}

void Decoder::declare(const Variable& variable) {
  const std::string name(variable.name);
  if (variable.name_count > kMaxRegisterNames) {
    fail(CUDA_ERROR_INVALID_PTX, "more than {} PTX registers named {}", kMaxRegisterNames, name);
  }
  if (variable.name_count == 0) scopes_.back().insert_or_assign(name, place(variable));
  for (uint32_t i = 0; i < variable.name_count; ++i) {
    scopes_.back().insert_or_assign(name + std::to_string(i), place(variable));
  }
}

// Labels are visible in the whole of their scope, so they are declared as it opens.
void Decoder::open_scope(std::span<const Statement> rest) {
  Names& names = scopes_.emplace_back();
  int depth = 0;
  for (const Statement& statement : rest) {
    if (statement.kind == Statement::Kind::OpenScope) ++depth;
    if (statement.kind == Statement::Kind::CloseScope && --depth == 0) return;
    if (statement.kind == Statement::Kind::Label && depth == 1) {
      names.emplace(statement.name,
                    Symbol{Symbol::Kind::Label, Space::Register, add_label(), &statement});
    }
  }
}

size_t Decoder::add_label() {
  label_positions_.push_back(0);
  return label_positions_.size() - 1;
}

size_t Decoder::label_named(const Operand& operand) {
  const Symbol* symbol = find(operand.name);
  if (symbol == nullptr || symbol->kind != Symbol::Kind::Label) reject("no such label");
  return symbol->value;
}

Instruction& Decoder::emit_branch(size_t label) {
  Instruction& branch = emit(nullptr, {}, {});
  branch.flow = Flow::Branch;
  branch.immediate = static_cast<int64_t>(label);
  return branch;
}

void Decoder::decode_body(const FunctionSyntax& function, Names parameters) {
  std::vector<Names> caller_scopes = std::exchange(scopes_, {std::move(parameters)});
  call_stack_.push_back(&function);
  const size_t return_label = add_label();
  for (const Statement& statement : function.body) {
    switch (statement.kind) {
      case Statement::Kind::OpenScope:
        open_scope({&statement, function.body.data() + function.body.size()});
        break;
      case Statement::Kind::CloseScope: scopes_.pop_back(); break;
      case Statement::Kind::Declaration:
        for (const Variable& variable : statement.variables) declare(variable);
        break;
      case Statement::Kind::Label:
        statement_ = &statement;
        label_positions_[label_named({.name = statement.name})] = kernel_.code.size();
        break;
      case Statement::Kind::Instruction: decode_statement(statement, return_label); break;
    }
  }
  label_positions_[return_label] = kernel_.code.size();
  call_stack_.pop_back();
  scopes_ = std::move(caller_scopes);
}

void Decoder::decode_statement(const Statement& statement, size_t return_label) {
  statement_ = &statement;
  if (kernel_.code.size() > kMaxSteps) reject("the kernel is too long once its calls are inlined");
  modifiers_.clear();
  std::string_view rest = statement.name;
  for (size_t dot = rest.rfind('.'); dot != std::string_view::npos; dot = rest.rfind('.')) {
    modifiers_.insert(modifiers_.begin(), rest.substr(dot + 1));
    rest = rest.substr(0, dot);
  }
  opcode_ = rest;
  next_step_ = {.weight = 1, .line = statement.line};
  if (statement.guard) {
    next_step_.guard = source({.name = statement.guard->name}, kPredicate);
    next_step_.guard_flip = statement.guard->negated ? kAllLanes : 0;
  }

  if (opcode_ != "vote") take("uni");  // Elsewhere it only promises that lanes agree.
  if (opcode_ == "bra") {
    emit_branch(label_named(operand(0)));
  } else if (opcode_ == "brx" && take("idx")) {
    decode_branch_table();
  } else if (opcode_ == "exit" || (opcode_ == "ret" && call_stack_.size() == 1)) {
    emit(nullptr, {}, {}).flow = Flow::Exit;
  } else if (opcode_ == "ret") {
    emit_branch(return_label);
  } else if (opcode_ == "call") {
    decode_call();
  } else {
    decode_instruction(*this);
  }
  if (!modifiers_.empty()) {
    reject(fmt::format("the simulator does not support .{} here", modifiers_.front()));
  }
}

// brx.idx becomes a chain of comparisons.
void Decoder::decode_branch_table() {
  if (statement_->guard) reject();
  label_named(operand(1));
  uint32_t index = 0;
  for (const Operand& target : find(operand(1).name)->label->operands) {
    const Slot matches = emit_equal(*this, source(0, kWord), constant(kWord, index++));
    emit_branch(label_named(target)).guard = matches;
  }
}

// The callee's parameters become other names for the caller's arguments.
void Decoder::decode_call() {
  const bool has_results = operand(0).kind == Operand::Kind::List;
  const size_t name_index = has_results ? 1 : 0;
  const std::string_view name = operand(name_index).name;
  if (name == "__assertfail") return emit_assertion_failure(*this);
  const auto callee = std::ranges::find(module_.functions, name, &FunctionSyntax::name);
  if (callee == module_.functions.end()) {
    reject(fmt::format("the simulator calls only functions that the module defines, not {}", name));
  }
  if (std::ranges::count(call_stack_, &*callee) != 0) {
    reject("the simulator does not support recursion");
  }

  Names parameters;
  const auto bind = [&](std::span<const Variable> formals, std::span<const Operand> actuals) {
    if (formals.size() != actuals.size()) reject("wrong number of arguments or results");
    for (size_t i = 0; i < formals.size(); ++i) {
      const Symbol* actual = find(actuals[i].name);
      if (actual == nullptr) reject("an argument is not a variable");
      parameters.emplace(formals[i].name, *actual);
    }
  };
  if (has_results) bind(callee->results, elements(0));
  bind(callee->parameters,
       operand_count() > name_index + 1 ? elements(name_index + 1) : std::span<const Operand>());

  const size_t after = add_label();
  if (statement_->guard) emit_branch(after).guard_flip ^= kAllLanes;  // Lanes that do not call.
  decode_body(*callee, std::move(parameters));
  label_positions_[after] = kernel_.code.size();
}

void Decoder::mark_first_uses_of_loads() {
  std::vector<size_t> batch_of(registers_.size());
  size_t batch = 1;  // The loads since the last wait.
  for (Instruction& instruction : kernel_.code) {
    const std::span operands = std::span(instruction.operands).first(instruction.operand_count);
    for (const Slot input : operands.subspan(instruction.output_count)) {
      if (batch_of[input] == batch) instruction.awaits_load = true;
    }
    if (instruction.awaits_load) ++batch;
    const Access& access = instruction.access;
    if (access.bytes != 0 && (access.space == Space::Global || access.space == Space::Generic)) {
      for (const Slot output : operands.first(instruction.output_count)) batch_of[output] = batch;
    }
  }
}

}  // namespace polywell::simulator
