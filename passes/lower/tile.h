#pragma once

#include <map>
#include <optional>
#include <vector>

#include "passes/lower/coordinates.h"
#include "passes/lower/vectorize.h"

namespace polywell::passes {

/// The part of a loop nest that one thread holds at one time. Values are emitted on demand, as
/// vectors where they vary along the lanes and once for all the copies that agree on them.
class Tile {
 public:
  Tile(KernelContext& context, const ir::LoopNest& nest, const ir::Layout& layout);

  Coordinates& coordinates() { return at_; }
  const Coordinates& coordinates() const { return at_; }

  /// The copies in which a value of the nest differs.
  std::vector<Copy> copies_of(int value) const { return at_.copies(dimensions_[value]); }
  ir::DimensionSet dimensions_of(int value) const { return dimensions_[value]; }

  /// Whether all copies of the value are in registers already.
  bool has(int value) const;
  ir::ValueId value(int value, Copy copy);

  /// These supply what comes from elsewhere: a staged value, and a finished reduction.
  void define(int value, Copy copy, ir::ValueId id);
  void define_state(int reduction, Copy copy, ir::Monoid::State state);

  /// Has `define_all` supply each sequence and each weight, when it is first needed.
  void set_source_of_sequences(std::function<void(int value)> define_all) {
    define_sequence_ = std::move(define_all);
  }
  /// Has `define_copy` supply each copy of a value, when it is first needed.
  void set_source(int value, std::function<ir::ValueId(Copy)> define_copy) {
    sources_[value] = std::move(define_copy);
  }
  void limit_loads(int dimension, const ir::Expr& end) { limit_ = {dimension, end}; }

  /// Drops the values that vary along a dimension, once a loop along it has ended.
  void forget(int dimension);

  /// Emits a load anew, at the current coordinates.
  ir::ValueId load(int value, Copy copy);

  /// Whether a load's `lanes` can go straight to shared memory, `width` at a time, and doing so.
  bool can_copy_async(int value, Copy copy, int width, int lanes);
  void copy_async(int value, Copy copy, ir::ValueId array,
                  const std::function<ir::ValueId(int)>& place_of_lane);

  void look_ahead(const ir::Lookahead& ahead);

  void store(int id, Copy copy);

  /// A shared array that stands in for a buffer, from the element at `origin` on.
  struct Redirection {
    ir::ValueId array;
    ir::Expr origin;
  };
  void redirect_load(int id, Copy copy, Redirection to) {
    redirected_loads_[{id, copy}] = std::move(to);
  }
  void redirect_store(int id, Copy copy, Redirection to) {
    redirected_stores_[{id, copy}] = std::move(to);
  }

  /// Accesses that are not the nest's own. Offset and mask are in terms of the coordinates.
  ir::ValueId read(ir::BufferId buffer, const ir::Expr& offset, const ir::Mask& mask);
  void write(ir::BufferId buffer, const ir::Expr& offset, const ir::Mask& mask, ir::ValueId vector);

  /// For each lane or for all, whether the conditions hold; nothing if they always do.
  std::optional<ir::ValueId> test(const ir::Mask& mask);

 private:
  using Value = ir::LoopNest::Value;

  ir::ValueId compute(int id, Copy copy);
  /// A factor of a product has to be zero beyond the end of what that sums over.
  ir::ValueId zero_beyond_sums(int id, Copy copy, ir::ValueId vector);
  ir::ValueId compute_on_host(const ir::HostValue& host, DType dtype);
  ir::ValueId holds(const ir::Mask& mask);
  /// How many elements of `other` a thread has for each one of `value`.
  int64_t count_served(int value, int other) const;
  ir::ValueId compute_map(const Value& value, Copy copy);
  ir::ValueId compute_random(const Value& value, Copy copy);
  ir::ValueId compute_position(int id, Copy copy);
  void report_if(ir::ValueId is_bad, ir::ValueId given, ir::ValueId size, int code);
  void store_lane(int id, Copy copy, int lane, const ir::Mask& bounds);
  ir::ValueId lanes_of(const ir::Expr& expr);
  ir::ValueId look_up(const Value& value, Copy copy);
  void store_pieces(ir::ValueId pointer, const std::vector<Piece>& pieces, ir::ValueId vector,
                    bool is_uncached);

  /// An expression of the nest at this thread's coordinates. `lane` picks one, which is needed if
  /// the expression uses gathered positions that differ between lanes.
  ir::Expr instantiate(const ir::Expr& expr, Copy copy, std::optional<int> lane = {});
  ir::Mask instantiate(const ir::Mask& mask, Copy copy, std::optional<int> lane = {});
  bool gathers_by_lane(const Value& value, Copy copy);

  /// The result of `emit_lanes` for all lanes at once if that is possible, else lane by lane.
  ir::ValueId by_lanes(const Value& value, Copy copy,
                       const std::function<ir::ValueId(std::optional<int>)>& emit_lanes);

  /// A condition for one lane, in a form that the others share if they can.
  ir::Expr in_lane(const ir::Expr& condition, int lane) const;
  ir::Mask mask_of(int id, Copy copy, std::optional<int> lane);
  /// Those along which a load reads the nearest element that exists, in place of having a mask.
  ir::DimensionSet clamped_dimensions(int id) const;
  std::vector<Piece> pieces_of(int id, Copy copy, std::optional<int> lane);

  KernelContext& context_;
  KernelBuilder& b_;
  const ir::LoopNest& nest_;
  Coordinates at_;
  std::vector<ir::DimensionSet> dimensions_;
  std::vector<int> shared_windows_;
  std::vector<bool> is_loosely_masked_;
  std::map<int, ir::DimensionSet> summed_over_;  ///< For each factor.
  std::optional<std::pair<int, ir::Expr>> limit_;
  std::function<void(int)> define_sequence_;
  std::map<int, std::function<ir::ValueId(Copy)>> sources_;
  std::map<std::pair<int, Copy>, ir::Monoid::State> states_;
  std::map<std::pair<int, Copy>, Redirection> redirected_loads_;
  std::map<std::pair<int, Copy>, Redirection> redirected_stores_;
  std::vector<std::vector<ir::ValueId>> known_;  ///< By value and copy.
};

}  // namespace polywell::passes
