#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/index/expr.h"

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
///
/// The `prefer_` questions are for choices that are correct either way. They assume less of a size
/// that `varies`, so that few plans serve all of its values.
class Sizes {
 public:
  struct Symbol {
    Expr variable;
    int64_t example;
    int64_t least;
    std::optional<Expr> replacement;  ///< Set once the symbol is no longer free.
    std::optional<Expr> definition;   ///< Set by `opaque`: computed, not solved for.
    std::string reason;               ///< For the replacement.
    int whole = -1;                   ///< The symbol that is replaced by a multiple of this one.
    int64_t factor = 1;               ///< This many of it make up a symbol that the user named.
    bool varies = false;
  };

  /// A new symbol, at least 2. Examples of 0 and 1 yield constants, since those sizes change what
  /// broadcasting and reductions mean.
  Expr symbol(std::string name, int64_t example);

  /// A symbol with this positive value, of which code may assume nothing else.
  Expr opaque(std::string name, const Expr& value);
  bool is_opaque(const Expr& expr) const;

  /// Takes note that calls keep changing the symbols in this expression.
  void let_vary(const Expr& expr);
  bool varies(const Expr& expr) const;

  /// Applies the replacements made so far, also within the extents of axes.
  Expr resolve(const Expr& expr) const;
  std::vector<Expr> resolve(std::span<const Expr> list) const;

  /// The value for the example sizes. Assumes nothing, so use it for costs and messages only.
  int64_t example(const Expr& expr) const;

  /// Gives the free symbols these values, by number, as their examples. If that breaks a required
  /// assumption it gives the reason for it, and the sizes must not be used.
  std::optional<std::string> take_examples(const std::map<int, int64_t>& values);

  // Each of these answers for the example, and assumes that answer from then on.
  bool equal(const Expr& a, const Expr& b, std::string_view reason);
  bool at_most(const Expr& a, const Expr& b, std::string_view reason);
  /// After a yes, `resolve(a) / resolve(divisor)` is exact. A no is not required to last.
  bool divisible(const Expr& a, const Expr& divisor, std::string_view reason);
  int64_t pin(const Expr& expr, std::string_view reason);

  bool prefer_at_most(const Expr& a, const Expr& b, std::string_view reason);
  /// Pins the expression, unless it varies. Says whether it is now a constant.
  bool prefer_pinned(const Expr& expr, std::string_view reason);
  /// Whether that has happened, so that other sizes need a plan of their own.
  bool has_preferred_pins() const { return has_preferred_pins_; }

  /// The largest power of two up to `most` that divides the whole list, once symbols are assumed to
  /// be the multiples that their examples are. It never pins a symbol, so W + 1 has no factor. A
  /// symbol that varies is assumed to be a multiple only if that gains all that can be gained.
  int64_t prefer_factor(std::span<const Expr> list, int64_t most, std::string_view reason);
  /// Likewise, but it assumes nothing for the sake of a smaller factor.
  bool prefer_divisible(const Expr& a, int64_t divisor, std::string_view reason);

  /// In terms of the symbols that the user named, where that is possible.
  std::string describe(const Expr& expr) const;

  /// The multiple of a product of symbols that the user would recognize: 8 for H_8.
  int64_t natural_factor(const Expr& product) const;

  /// Stands in for these sizes, which must outlive it, and keeps what it assumes to itself. It is
  /// cheap to make and to copy, however many symbols there are.
  Sizes draft() const;
  /// Assumes all that a draft has.
  void commit(Sizes draft);

  const Symbol& symbol_at(int number) const;
  /// A variable's `number` is its position here. Not for a draft.
  const std::vector<Symbol>& symbols() const { return symbols_; }

  /// Resolved, without those that have become certain or that another implies.
  std::vector<Guard> guards() const;

 private:
  /// For some symbols, a number that each is a multiple of.
  using Multiples = std::map<int, int64_t>;

  Symbol& edit(int number);
  Expr add_symbol(std::string name, int64_t example, int64_t least);
  void replace(int symbol, const Expr& value, std::string_view reason);
  void add_guard(Guard guard);
  bool decide_at_most(const Expr& a, const Expr& b, bool required, std::string_view reason);
  bool replace_symbol_in(const Expr& zero, std::string_view reason);

  // In sizes_divisibility.cpp.
  void split_symbol(int symbol, int64_t factor, std::string_view reason);
  Multiples multiples_in(std::span<const Expr> list, int64_t divisor) const;
  void assume_fewest(std::span<const Expr> list, int64_t divisor, Multiples multiples,
                     std::string_view reason);
  void prefer_indivisible(std::span<const Expr> list, int64_t divisor, std::string_view reason);
  bool assume_multiples(const Expr& a, int64_t divisor, std::string_view reason);

  // A draft has its base's first symbols, but for those that it has edited.
  const Sizes* base_ = nullptr;
  int inherited_ = 0;
  std::map<int, Symbol> edited_;

  std::vector<Symbol> symbols_;
  std::vector<Guard> guards_;
  bool has_replacements_ = false;
  bool has_preferred_pins_ = false;
};

}  // namespace polywell::ir
