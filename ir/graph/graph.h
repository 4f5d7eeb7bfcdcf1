#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/ops.h"
#include "ir/index/axis_set.h"
#include "ir/index/shape.h"
#include "ir/index/sizes.h"

namespace polywell::ir {

/// A node's position in its graph. Operands come before their users.
using NodeId = int32_t;

/// The call that made a node.
struct Origin {
  std::string op;
  std::string file;
  int line = 0;
};
using OriginRef = std::shared_ptr<const Origin>;

/// A tensor argument.
struct Input {
  int position;
};

/// A run-time scalar argument: 0-dim, f64 or i64.
struct ScalarInput {
  int position;
};

/// One element for the whole shape, or all of them in row-major order.
struct Constant {
  std::vector<Number> elements;
};

/// An expression over the node's axes and the sizes: its value as i64, or `value >= 0` as bool.
struct Iota {
  Expr value;
};

/// 32 random bits per element, as i32. The element at row-major position i is word i % 4 of
/// Philox4x32-10, with the seed as key and the counter
/// {low 32 bits of i / 4, higher bits of i / 4 | sequence << 16, offset's low half, its high half}.
struct Random {
  static constexpr int kSequences = 1 << 16;
  int sequence;
};

/// A scalar op on operands of the node's own shape.
struct Map {
  ScalarOp op;
  Precision precision = Precision::Full;
};

/// Every view. The element is that of operand 0 at `index`, an expression over the node's axes,
/// wherever all of `valid` are >= 0. Elsewhere it is that of operand 1, which has the node's shape
/// and exists only if `valid` is not empty.
struct Reindex {
  Index index;
  std::vector<Expr> valid;
};

/// What a position that is data may be.
enum class Bounds : uint8_t {
  Checked,   ///< One outside its axis is an error.
  Wrapping,  ///< Likewise, but a negative one counts from the end.
  Trusted,   ///< It lies within its axis.
};

/// Operand 0 at the node's own index, except that along `axis` the position is the element of
/// operand 1 (i32 or i64, of the node's shape).
struct Gather {
  int axis;
  Bounds bounds = Bounds::Checked;
};

/// The transpose of Reindex and Gather: operand 0, the base, with each element of operand 1, the
/// source, written at `index`, an expression over the source's axes. Along each of the sorted
/// `axes` the index is 0, and the position is the element of a further operand (i32 or i64). One
/// more, of bools, may say which elements to write and check. All of these have the source's shape.
///
/// Elements that differ along an axis that `index` uses go to different places. Others may collide,
/// and are then written in row-major order.
struct Scatter {
  static constexpr int kFirstPositions = 2;

  Index index;
  std::vector<int> axes;
  /// Sum, Product, Max or Min joins an element with what is there. For a base of narrow floats the
  /// source is then f32, and each place is rounded once.
  std::optional<Combiner> combiner;
  Bounds bounds = Bounds::Checked;
  /// False where no result depends on the order of the writes, and none on a collision.
  bool may_collide = true;
  /// Whether elements that collide are known to follow one another.
  bool collides_in_runs = false;
};

/// Along `axis`, each element of operand 0, which is no narrow float, joined with all before it.
/// Operand 1 has the factors of a Linear recurrence. For Sum, Product, Max and Min there may be one
/// of bools, and where it is true the scan starts anew.
struct Scan {
  Recurrence recurrence;
  int axis;
};

/// The elements of operand 0 in stable order along `axis`, or their positions, as i64. NaN is the
/// largest, and the two zeros are equal. The node may be shorter along the axis, and then has the
/// first so many.
struct Order {
  int axis;
  bool descending;
  bool gives_positions;
};

/// What the compiler makes an Order of: operand 0, of i32 or i64, in rising order along `axis`,
/// which is short enough for one block.
struct Sort {
  int axis;
  /// If not 0, a power of two: the smallest so many, repeated along the axis.
  int period = 0;
  /// Whether the operand rises and then falls, along an axis whose size is a power of two.
  bool is_bitonic = false;
};

/// The sums of the products of operand 0, with the axes [batch..., rows..., depth...], and operand
/// 1, with [batch..., columns..., depth...]. The result has [batch..., rows..., columns...]. Its
/// dtype is f32, f64, i32 or i64, and each operand is converted to that.
struct Dot {
  int batch;  ///< How many such axes there are.
  int depth;
};

/// exp(x - peak), for operand 0, x. It stands only within the term of a weighted Reduce over the
/// same x, which is a multiple of it. The peak is the finite number nearest to the largest x.
struct Weight {};

/// Reduces the sorted `axes` of operand 0, which is no narrow float. ArgMax and ArgMin give the
/// first row-major position among those axes, as i64, and NaN wins; the others keep the dtype.
struct Reduce {
  Combiner combiner;
  std::vector<int> axes;
  bool contracts = false;  ///< A sum may take in its operand, a product, without rounding it.
  /// What the compiler makes a Dot of: a sum of a Mul whose factors many results share.
  bool is_product = false;
  /// A sum of multiples of a Weight, whose x is operand 1.
  bool is_weighted = false;
  /// A product that gives or takes scores which are to stay on chip.
  bool is_attention = false;
  /// A product with no time for other work in its loop. Its factors come from memory.
  bool reads_matrices = false;
};

struct TensorType {
  DType dtype;
  Shape shape;
};

/// A call of a registered function, between kernels. Results are row-major.
struct Callee {
  std::string name;
  std::vector<TensorType> results;
  /// Whether it takes operands of any non-negative strides. If not, they are made row-major.
  bool takes_strides = false;
};

/// One result of a call. The nodes of one call share `callee` and their operands.
struct External {
  std::shared_ptr<const Callee> callee;
  int result = 0;
};

using Operation = std::variant<Input, ScalarInput, Constant, Iota, Random, Map, Reindex, Gather,
                               Scatter, Dot, Weight, Reduce, Scan, Order, Sort, External>;

struct Node {
  Operation operation;
  DType dtype;
  Shape shape;
  std::vector<NodeId> operands;
  OriginRef origin;
  std::string name;  ///< The user's name for the value, if any. Any text.
  /// Scores that are not stored are computed in several rounds. Nodes of different rounds are never
  /// merged and share no kernel, and an earlier round runs first. Most nodes have 0, for none.
  int round = 0;

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
  bool is(ScalarOp op) const { return as<Map>() != nullptr && as<Map>()->op == op; }
};

/// What is known of an argument's memory when compiling. Unused for a scalar.
struct Argument {
  NodeId node;
  std::vector<Expr> strides;  ///< In elements.
  int alignment = 16;         ///< Of the address, in bytes: a power of two up to 16.
};

struct Output {
  std::string name;
  NodeId node;
  /// The axes from outermost to innermost in memory; empty for row-major.
  std::vector<int> order;
  /// Whether a strided view of an argument may be returned without a copy.
  bool may_alias = false;
  int alignment = 16;
};

/// Overwrites an argument with a node of its dtype and shape. Every read sees the old contents.
struct Update {
  int argument;
  NodeId node;
};

/// A tensor program. Nodes never change once added; a pass builds a new graph.
///
/// Shapes that must agree need only be equal after `sizes.resolve`.
struct Graph {
  std::string name = "fusion";
  Sizes sizes;
  std::vector<Node> nodes;
  std::vector<Argument> arguments;
  std::vector<Output> outputs;
  std::vector<Update> updates;
  /// Whether the nodes are still those that each op's formula made.
  bool is_as_traced = true;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  /// Appends a node, which must be well formed: breaking a rule above is an internal error.
  NodeId add(Node node);

  /// Appends a row-major, aligned tensor argument or a scalar one.
  NodeId add_input(std::string name, DType dtype, Shape shape, OriginRef origin = {});
  NodeId add_scalar_input(std::string name, DType dtype, OriginRef origin = {});
};

/// Whether it is a cast to its operand's own dtype.
bool is_copy(const Graph& graph, const Node& node);

bool reads_matrices(const Node& node);

/// A map, or a view with one operand.
bool is_pointwise(const Node& node);

/// A view or a widening cast. It is never worth storing, since its operand is no larger.
bool is_transparent(const Graph& graph, const Node& node);

/// Whether an output or an update has its value.
bool is_result(const Graph& graph, NodeId id);

/// The axis of a Scan or a Sort. Each element of such a node depends on others along it.
std::optional<int> sequence_axis(const Node& node);

/// The operand of a Scatter that says which elements to write, if it has one.
std::optional<NodeId> mask_of_scatter(const Node& node);

/// For each node, the axes along which its elements may differ.
std::vector<AxisSet> varying_axes(const Graph& graph);

/// For each node, those that have it as an operand, in rising order.
std::vector<std::vector<NodeId>> find_users(const Graph& graph);

/// Checks every rule above.
void verify(const Graph& graph);

/// One node a line. It holds all that a traced graph means, and no example size or source line.
std::string to_string(const Graph& graph);

/// Whether a plan computes this node before launching, given that it computes the operands. These
/// are the 0-dim scalar inputs, constants and iotas, and ops marked kOnHost that take f64 or i64
/// and give f64, i64 or (a cast) f32. Casts to i64, and powers of i64, stay on the device.
bool is_host_value(const Graph& graph, const Node& node);

}  // namespace polywell::ir
