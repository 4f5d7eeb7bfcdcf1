#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/index.h"

namespace polywell::ir {

/// A condition on the sizes that a plan was compiled under: `value >= 0` or `value == 0`.
struct Guard {
  Expr value;
  bool is_equality = false;
  /// False where breaking it costs only speed: a cache compiles anew, but a plan still runs.
  bool required = true;
  std::string reason;  ///< For the error message, such as "the row fits in registers".
};

/// The symbolic sizes of one graph, and all that has been assumed about them.
///
/// Each symbol has an example value. A question about sizes is answered for the example, and the
/// answer becomes an assumption that later arguments must meet. Equalities and divisibility are
/// kept by replacing symbols (H becomes 8 * H_8), so that the algebra profits from them; `resolve`
/// applies the replacements. Everything else is kept as a guard.
///
/// Arguments therefore fit when their resolved sizes and strides can be solved for the free
/// symbols, each symbol is at least its `least`, and the guards hold.
class Sizes {
 public:
  struct Symbol {
    Expr variable;
    int64_t example;
    int64_t least;
    std::optional<Expr> replacement;  ///< Set once the symbol is no longer free.
    std::optional<Expr> definition;   ///< Set by `opaque`: computed, not solved for.
    int64_t factor = 1;               ///< This many of it make up the symbol that it came from.
  };

  /// A new symbol, at least 2. Examples of 0 and 1 yield constants, since those sizes change what
  /// broadcasting and reductions mean.
  Expr symbol(std::string name, int64_t example);

  /// A symbol with this positive value, of which code may assume nothing else.
  Expr opaque(std::string name, const Expr& value);

  /// Applies the replacements made so far, also within the extents of axes.
  Expr resolve(const Expr& expr) const;
  std::vector<Expr> resolve(std::span<const Expr> list) const;

  /// The value for the example sizes. Assumes nothing, so use it for costs and messages only.
  int64_t example(const Expr& expr) const;

  // Each of these answers for the example, and assumes that answer from then on.
  bool equal(const Expr& a, const Expr& b, std::string_view reason);
  bool at_most(const Expr& a, const Expr& b, std::string_view reason);
  /// After a yes, `resolve(a) / resolve(divisor)` is exact. A no is not required to last.
  bool divisible(const Expr& a, const Expr& divisor, std::string_view reason);
  int64_t pin(const Expr& expr, std::string_view reason);

  /// Like `at_most`, for a choice that is correct either way.
  bool prefer_at_most(const Expr& a, const Expr& b, std::string_view reason);

  /// In terms of the symbols that the user named, where that is possible.
  std::string describe(const Expr& expr) const;

  /// The multiple of a product of symbols that the user would recognize: 8 for H_8.
  int64_t natural_factor(const Expr& product) const;

  /// A variable's `number` is its position here.
  const std::vector<Symbol>& symbols() const { return symbols_; }

  /// Resolved, without those that have become certain.
  std::vector<Guard> guards() const;

 private:
  Expr add_symbol(std::string name, int64_t example, int64_t least);
  void add_guard(Guard guard);
  bool decide_at_most(const Expr& a, const Expr& b, bool required, std::string_view reason);
  bool replace_symbol_in(const Expr& zero);
  void make_divisible(const Term& term, int64_t divisor);

  std::vector<Symbol> symbols_;
  std::vector<Guard> guards_;
  bool has_replacements_ = false;
};

}  // namespace polywell::ir
