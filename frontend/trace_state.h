#pragma once

#include <string>
#include <vector>

#include <functional>
#include <unordered_map>
#include <utility>
#include "frontend/trace.h"
#include "polywell/call.h"

namespace polywell::frontend {

struct Op;

/// A node of the graph being traced, as op definitions see it. The default is an absent operand.
struct Val {
  ir::NodeId node = -1;
  bool is_scalar = false;  ///< Promotes like a Python number.

  explicit operator bool() const { return node >= 0; }
  DType dtype() const;
  ir::Shape shape() const;
  int rank() const;
};

/// A part of the gradient with respect to a value.
struct Flow {
  Val to;
  Val gradient;
};
using Flows = std::vector<Flow>;

/// Where the gradient with respect to a result goes. Both arguments have the same dtype and shape.
using GradientRule = std::function<Flows(Val gradient, Val result)>;

struct GradientRules : std::unordered_map<ir::NodeId, GradientRule> {};

/// The graph under construction on this thread, and all that a Tensor or a Size refers to.
class Trace {
 public:
  /// What a Tensor stands for. Several may share a node.
  struct Slot {
    Val value;
    std::string name;
    int argument = -1;       ///< Its position, if it is an argument.
    int updated = -1;        ///< The argument whose new contents it is, if any.
    std::vector<int> order;  ///< As in ir::Output.
    bool may_alias = false;
  };

  /// One call of an op, with an argument for each parameter.
  struct Step {
    const Op* op;
    std::vector<Value> arguments;
    Value result;
  };

  struct Returned {
    std::string name;  ///< If empty, the value's own or a numbered one.
    Tensor tensor;
  };

  /// Becomes the current trace while it lives.
  explicit Trace(std::string name, int first_sequence = 0);
  /// Goes on from a finished one, whose tensors and steps it lacks.
  explicit Trace(const TracedGraph& traced);
  ~Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  static Trace& current();

  /// The expression behind a size, resolved. A constant needs no trace.
  static ir::Expr expr_of(const Size& size);
  static Size size_of(const ir::Expr& expr);
  static int id_of(const Tensor& tensor) { return tensor.id_; }

  const Slot& slot(const Tensor& tensor) const;
  Tensor tensor_of(Slot slot);
  Tensor tensor_of(Val value) { return tensor_of(Slot{value}); }
  void rename(const Tensor& tensor, std::string_view name);

  Tensor add_argument(const std::string& name, DType dtype, const ir::Shape& shape, bool is_scalar);
  Val add(ir::Operation operation, DType dtype, ir::Shape shape, std::vector<ir::NodeId> operands);
  /// `value` has the dtype and shape of `target`: an argument, or the result of its last update.
  Tensor update(const Tensor& target, Val value);
  bool is_updated(int argument) const { return update_of_[argument] >= 0; }
  int take_sequence();
  /// The next draw has this number, and later ones follow it.
  void number_draws_from(int64_t number);

  /// Nodes added from now on come from here.
  void set_origin(std::string_view op, Location location);
  /// The same, and it gives the origin that this one replaces.
  ir::OriginRef exchange_origin(ir::OriginRef origin) {
    return std::exchange(origin_, std::move(origin));
  }

  /// An empty rule stops the gradient.
  void set_rule(Val value, GradientRule rule) { rules_[value.node] = std::move(rule); }
  /// Null for a node that has only the derivative of its kind.
  const GradientRule* rule_of(ir::NodeId node) const;

  void record(Step step) { steps_.push_back(std::move(step)); }

  ir::Sizes& sizes() { return graph_.sizes; }
  const ir::Graph& graph() const { return graph_; }
  const std::vector<Slot>& slots() const { return slots_; }
  const std::vector<Step>& steps() const { return steps_; }

  /// Ends the trace's use.
  TracedGraph finish(const std::vector<Returned>& returned);

 private:
  ir::Graph graph_;
  std::vector<Slot> slots_;
  std::vector<ir::Expr> exprs_;
  std::vector<Step> steps_;
  GradientRules rules_;
  std::vector<int> update_of_;  ///< For each argument, a position in the graph's updates, or -1.
  ir::OriginRef origin_;
  int first_sequence_;
  int sequences_ = 0;
  uint64_t serial_;
  Trace* outer_;
};

/// Refuses a shape with a negative size, or beyond the limits.
void check_shape(const ir::Shape& shape);

/// A shape with its example sizes, for messages: "[4, 17]".
std::string describe(const ir::Shape& shape);

}  // namespace polywell::frontend
