#include "frontend/trace_state.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "frontend/limits.h"
#include "frontend/printer.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

// The other half of the sequences is for example inputs.
constexpr int kMaxDraws = ir::Random::kSequences / 2;

thread_local Trace* current_trace = nullptr;
std::atomic<uint64_t> last_serial = 0;

}  // namespace

DType Val::dtype() const { return Trace::current().graph()[node].dtype; }
int Val::rank() const { return static_cast<int>(Trace::current().graph()[node].shape.size()); }

ir::Shape Val::shape() const {
  const ir::Graph& graph = Trace::current().graph();
  return graph.sizes.resolve(graph[node].shape);
}

Trace::Trace(std::string name, int first_sequence)
    : first_sequence_(first_sequence),
      serial_(++last_serial),
      outer_(std::exchange(current_trace, this)) {
  graph_.name = std::move(name);
}

Trace::Trace(const TracedGraph& traced) : Trace(traced.graph.name) {
  graph_ = traced.graph;
  rules_ = *traced.rules;
}

Trace::~Trace() { current_trace = outer_; }

Trace& Trace::current() {
  if (current_trace == nullptr) {
    fail("no function is being traced on this thread; ops and tensors work only inside one");
  }
  return *current_trace;
}

ir::Expr Trace::expr_of(const Size& size) {
  if (!size.is_symbolic()) return size.value_;
  Trace& trace = current();
  if (size.trace_ != trace.serial_) fail("a size from another trace cannot be used in this one");
  return trace.sizes().resolve(trace.exprs_[size.value_]);
}

Size Trace::size_of(const ir::Expr& expr) {
  if (auto value = expr.constant()) return *value;
  Trace& trace = current();
  Size size = trace.exprs_.size();
  size.trace_ = trace.serial_;
  trace.exprs_.push_back(expr);
  return size;
}

const Trace::Slot& Trace::slot(const Tensor& tensor) const {
  if (tensor.trace_ == 0) fail("the tensor was never given a value");
  if (tensor.trace_ != serial_) fail("a tensor from another trace cannot be used in this one");
  return slots_[tensor.id_];
}

Tensor Trace::tensor_of(Slot slot) {
  if (slots_.size() >= kMaxNodes) fail("the graph passes the limit of {} values", kMaxNodes);
  Tensor tensor;
  tensor.trace_ = serial_;
  tensor.id_ = static_cast<int32_t>(slots_.size());
  slots_.push_back(std::move(slot));
  return tensor;
}

void Trace::rename(const Tensor& tensor, std::string_view name) {
  const Slot& named = slot(tensor);
  // An op that changes nothing returns its operand's node, which keeps its first name.
  std::string& node_name = graph_.nodes[named.value.node].name;
  if (node_name.empty() || node_name == named.name) node_name = name;
  slots_[tensor.id_].name = name;
}

Tensor Trace::add_argument(const std::string& name, DType dtype, const ir::Shape& shape,
                           bool is_scalar) {
  check_shape(shape);
  const int position = static_cast<int>(graph_.arguments.size());
  const ir::NodeId node = is_scalar ? graph_.add_scalar_input(name, dtype, origin_)
                                    : graph_.add_input(name, dtype, shape, origin_);
  update_of_.push_back(-1);
  return tensor_of(Slot{.value = {node, is_scalar}, .name = name, .argument = position});
}

Val Trace::add(ir::Operation operation, DType dtype, ir::Shape shape,
               std::vector<ir::NodeId> operands) {
  if (graph_.size() >= kMaxNodes) fail("the graph passes the limit of {} values", kMaxNodes);
  return {
      graph_.add({std::move(operation), dtype, std::move(shape), std::move(operands), origin_})};
}

Tensor Trace::update(const Tensor& target, Val value) {
  const Slot& old = slot(target);
  const int argument = std::max(old.argument, old.updated);
  if (argument < 0 || old.value.is_scalar) fail("only a tensor input can be updated");
  int& position = update_of_[argument];
  if (position < 0) {
    position = static_cast<int>(graph_.updates.size());
    graph_.updates.push_back({argument, value.node});
  } else if (old.updated >= 0 && graph_.updates[position].node == old.value.node) {
    graph_.updates[position].node = value.node;
  } else {
    fail("'{}' is already updated", graph_[graph_.arguments[argument].node].name);
  }
  return tensor_of(Slot{.value = {value.node}, .updated = argument});
}

int Trace::take_sequence() {
  if (sequences_ == kMaxDraws) fail("the graph passes the limit of {} random draws", kMaxDraws);
  return (first_sequence_ + sequences_++) % ir::Random::kSequences;
}

void Trace::number_draws_from(int64_t number) {
  if (number < 0 || number >= kMaxDraws) {
    fail("draws are numbered from 0 to {}, not {}", kMaxDraws - 1, number);
  }
  sequences_ = static_cast<int>(number);
}

void Trace::set_origin(std::string_view op, Location location) {
  origin_ = std::make_shared<const ir::Origin>(
      ir::Origin{std::string(op), std::string(location.file), location.line});
}

const GradientRule* Trace::rule_of(ir::NodeId node) const {
  const auto found = rules_.find(node);
  return found == rules_.end() ? nullptr : &found->second;
}

TracedGraph Trace::finish(const std::vector<Returned>& returned) {
  std::unordered_set<std::string> taken;
  for (const ir::Update& update : graph_.updates) {
    taken.insert(graph_[graph_.arguments[update.argument].node].name);
  }

  TracedGraph traced;
  std::vector<Tensor> outputs;
  for (const auto& [given_name, tensor] : returned) {
    const Slot& result = slot(tensor);
    if (result.updated >= 0 &&
        graph_.updates[update_of_[result.updated]].node == result.value.node &&
        given_name.empty()) {
      traced.results.push_back({true, result.updated});
      continue;
    }
    const int position = static_cast<int>(outputs.size());
    std::string name = given_name.empty() ? result.name : given_name;
    if (name.empty() || taken.contains(name)) name = fmt::format("output{}", position);
    while (!taken.insert(name).second) name += '_';
    graph_.outputs.push_back({name, result.value.node, result.order, result.may_alias});
    traced.results.push_back({false, position});
    outputs.push_back(tensor);
  }
  traced.text = print(*this, outputs);
  traced.graph = std::move(graph_);
  traced.rules = std::make_shared<const GradientRules>(std::move(rules_));
  return traced;
}

void check_shape(const ir::Shape& shape) {
  if (shape.size() > kMaxRank) fail("{} axes pass the limit of {}", shape.size(), kMaxRank);
  ir::Sizes& sizes = Trace::current().sizes();
  double elements = 1;
  for (const ir::Expr& extent : shape) {
    const int64_t example = sizes.example(extent);
    if (example < 0) fail("the shape {} has a negative size", describe(shape));
    elements *= static_cast<double>(std::max<int64_t>(example, 1));
  }
  if (elements > kMaxElements) {
    fail("the shape {} passes the limit of 2^48 elements", describe(shape));
  }
}

std::string describe(const ir::Shape& shape) {
  ir::Shape examples;
  for (const ir::Expr& extent : shape) {
    examples.emplace_back(Trace::current().sizes().example(extent));
  }
  return ir::to_string(examples);
}

}  // namespace polywell::frontend
