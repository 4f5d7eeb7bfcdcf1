#pragma once

#include <string>
#include <vector>

#include "ir/kernel/program.h"

namespace polywell::ir {

/// The axes of a fusion group are kept or reduced. Flattened, the kept ones count its rows and the
/// reduced ones its columns; a group without reductions has only rows. A value spans:
enum class Span : uint8_t { Full, Row, Column };

/// Conditions that must all be >= 0.
using Mask = std::vector<Expr>;

/// How the elements of a reduction fold into its state. The first six are the graph's combiners.
enum class Fold : uint8_t {
  Sum,
  Product,
  Max,
  Min,
  ArgMax,  ///< Of (value, position), to the same.
  ArgMin,
  Moments,  ///< To (sum, squared distance from the mean, count): Welford's method.
  ExpSum,   ///< To (maximum, sum of exp(value - maximum)): online softmax.
};

std::string_view name_of(Fold fold);

/// What a fusion group computes at one point of its iteration space, with every view turned into
/// addresses. It says nothing of threads: that is the schedule's part.
struct LoopNest {
  struct Axis {
    Expr extent;
    bool reduced = false;
  };

  struct Value {
    enum class Kind : uint8_t {
      Constant,  ///< `number`.
      Host,      ///< `node`, which the plan computes.
      Iota,      ///< `expr`, as i64.
      Test,      ///< Whether `mask` holds.
      Random,    ///< At the position `expr` of the stream `immediate`.
      Load,      ///< From `buffer` at the offset `expr`, under `mask`.
      Lookup,    ///< The element of the literal `node` at the row-major position `expr`.
      /// The operand as a position in [0, `expr`), for addresses to use as `position_variable`.
      /// Elsewhere it is 0 and, under `mask`, raises the error `immediate`.
      Position,
      Map,  ///< `op` at `precision`. Operands beyond those of the op are computed and ignored.
      /// The part `immediate` of the state of `fold`, which leaves a value of `span`. Down the
      /// columns, the fold is one of the first four and nothing else uses its operand. An `op` of
      /// Fma lets a sum take in its operand, a product, unrounded.
      Reduce,
    };

    Kind kind;
    DType dtype;
    /// Earlier values. They include the positions that `expr` and `mask` use.
    std::vector<int> operands;
    Expr expr;
    Mask mask;
    BufferId buffer{};
    Number number;
    ScalarOp op = ScalarOp::Cast;
    Precision precision = Precision::Full;
    Fold fold = Fold::Sum;
    Span span = Span::Row;
    int immediate = 0;
    NodeId node = -1;  ///< Where its name and origin come from, if anywhere.
  };

  struct Store {
    int value;
    BufferId buffer;
    Expr offset;
    Mask mask;
    Span span;
    NodeId node;
  };

  /// Axis variables from this number on stand for Position values.
  static constexpr int kFirstPosition = 64;

  std::vector<Axis> axes;
  std::vector<Value> values;
  std::vector<Store> stores;

  const Value& operator[](int value) const { return values[value]; }
  Expr variable(int axis) const { return Expr::axis(axis, axes[axis].extent); }
  Expr position_variable(int value) const {
    return Expr::axis(kFirstPosition + value, values[value].expr);
  }

  int add(Value value);
  void rewrite_exprs(const std::function<Expr(const Expr&)>& rewrite);
};

/// One bit for each axis.
using AxisSet = uint64_t;

AxisSet axes_in(const Expr& expr);
AxisSet axes_of(const LoopNest& nest, Span span);

/// For each value, the axes along which it varies.
std::vector<AxisSet> varying_axes(const LoopNest& nest);

/// For each value, how many reductions must finish, one after another, before it is known.
std::vector<int> sweeps_before(const LoopNest& nest);

/// The values that `roots` need, in order. The search includes but does not pass those that `stop`.
std::vector<int> needed_by(const LoopNest& nest, std::vector<int> roots,
                           const std::function<bool(int)>& stop = {});

/// Those that the stores need.
std::vector<int> live_values(const LoopNest& nest);

}  // namespace polywell::ir
