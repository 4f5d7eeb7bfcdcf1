// Attention, as two products around a softmax. The compiler finds the fused form in these.

#include <algorithm>
#include <cmath>
#include <limits>

#include "frontend/contraction.h"
#include "frontend/dropout.h"
#include "frontend/op_table.h"
#include "frontend/softmax.h"
#include "support/error.h"

namespace polywell::frontend {
namespace {

using ir::Expr;

enum Label : int { kQuery, kKey, kDepth };
constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr from_end(Val x, int count) { return x.shape()[x.rank() - count]; }
Expr heads_of(Val x) { return from_end(x, 3); }

/// How many heads of queries share one of these keys or values.
int64_t group_size(Val query, Val shared, std::string_view what) {
  const int64_t queries = example(heads_of(query)), heads = example(heads_of(shared));
  const int64_t size = queries == 0 || heads == 0 ? 1 : queries / heads;
  if (!equal(heads_of(query), heads_of(shared) * size, "queries form groups of this size")) {
    fail("{} heads of {} cannot be shared among {} of queries", heads, what, queries);
  }
  return size;
}

Val with_repeated_heads(Val x, int64_t times) {
  const int axis = x.rank() - 3;
  const Val single = insert_axes(x, {axis + 1});
  ir::Shape shape = single.shape();
  shape[axis + 1] = times;
  return join_axes(broadcast(single, shape), axis);
}

/// The last axis of `rows` is `summed`, and that of the result is `kept`.
Val product(Val rows, Label summed, Val other, const Labels& labels, Label kept) {
  return contract({rows, batch_labels(rows.rank() - 2, {kQuery, summed})},
                  {other, batch_labels(other.rank() - 2, labels)},
                  batch_labels(std::max(rows.rank(), other.rank()) - 2, {kQuery, kept}),
                  sum_dtype(other.dtype()));
}

Val weighted_values(Val shares, Val values) {
  return product(convert(shares, values.dtype()), kKey, values, {kKey, kDepth}, kDepth);
}

/// A softmax's gradient needs the sum of p * dp over all keys. That is also the sum of y * dy over
/// one head, which takes no sweep over the scores.
struct AttentionGradient {
  Flows operator()(Val dy, Val y) const {
    const auto unless_hidden = [&](Val x) { return is_hidden ? choose(is_hidden, 0, x) : x; };
    const auto dropped = [&](Val x) { return dropout_factors ? x * dropout_factors : x; };
    const Val p = exp(scores - unless_hidden(softmax.top)) * unless_hidden(1 / softmax.total);
    const Val dp = dropped(
        product(as_deep_as_keys(dy), kDepth, as_deep_as_keys(values), {kKey, kDepth}, kKey));
    const Val shares = dropped(p);
    const auto result_for = [&](Val v) { return weighted_values(shares, v); };
    return {{scores, p * (dp - sum_over(widen(dy) * widen(y), {y.rank() - 1}))},
            {values, gradient_through(result_for, values, dy)}};
  }

  /// Products share a kernel only if they are equally deep.
  Val as_deep_as_keys(Val x) const {
    ir::Shape rest = x.shape();
    rest.back() = depth - rest.back();
    if (equal(rest.back(), 0, "values are as deep as keys") ||
        at_most(rest.back(), 0, "values are deeper than keys"))
      return x;
    return concatenate({{x, constant(x.dtype(), 0, settle(rest))}}, x.rank() - 1);
  }

  Val scores;
  Softmax softmax;
  Val dropout_factors;
  Val is_hidden;
  Val values;
  Expr depth;
};

class Attention {
 public:
  explicit Attention(const Arguments& a)
      : arguments_(a),
        query_(operand(a["query"])),
        key_(operand(a["key"])),
        value_(operand(a["value"])) {
    if (!equal(from_end(query_, 1), from_end(key_, 1), "queries and keys have the same depth")) {
      fail("the queries {} and the keys {} differ in their last axis", describe(query_.shape()),
           describe(key_.shape()));
    }
    if (!equal(from_end(key_, 2), from_end(value_, 2), "each key has a value")) {
      fail("the keys {} and the values {} differ in length", describe(key_.shape()),
           describe(value_.shape()));
    }
    if (a["enable_gqa"].flag()) form_groups();
  }

  Val evaluate() const {
    const DType dtype = value_.dtype();
    const Val scores = masked(scaled(product(query_, kDepth, key_, {kKey, kDepth}, kKey)));
    const Softmax softmax(scores, {scores.rank() - 1});
    const Dropout shares = drop_out(softmax.probabilities(), arguments_["dropout_p"]);
    Val result = weighted_values(shares.result, value_);
    // Only a given mask can hide a whole row, whose probabilities are then NaN.
    const Val is_hidden = arguments_["attn_mask"].is_given() ? softmax.top == -kInfinity : Val{};
    if (is_hidden) result = choose(is_hidden, 0, result);
    result = with_rule(
        convert(result, dtype),
        AttentionGradient{scores, softmax, shares.factors, is_hidden, value_, from_end(key_, 1)});
    return group_ > 1 ? join_axes(result, result.rank() - 4) : result;
  }

 private:
  Val operand(const Argument& argument) const {
    const Val x = argument.float_tensor();
    if (size_of(x.dtype()) == 1) argument.refuse("a tensor of f16, bf16, f32 or f64");
    if (x.dtype() != arguments_["query"].tensor().dtype()) argument.refuse("the query's dtype");
    const int least = arguments_["enable_gqa"].flag() ? 3 : 2;
    if (x.rank() < least) argument.refuse(fmt::format("a tensor with at least {} axes", least));
    return x;
  }

  /// The heads become [heads of keys, group]. Keys lack the group, so it is among the rows.
  void form_groups() {
    const int64_t of_keys = group_size(query_, key_, "keys");
    const int64_t of_values = group_size(query_, value_, "values");
    if (of_keys != of_values) {
      key_ = with_repeated_heads(key_, of_keys);
      value_ = with_repeated_heads(value_, of_values);
    } else if (of_keys > 1) {
      group_ = of_keys;
      query_ = split_axis(query_, query_.rank() - 3, heads_of(key_), group_);
      key_ = insert_axes(key_, {key_.rank() - 2});
      value_ = insert_axes(value_, {value_.rank() - 2});
    }
  }

  Val scaled(Val scores) const {
    if (const Argument scale = arguments_["scale"]; scale.is_given()) {
      if (scale.operand().rank() > 0) scale.refuse("a number");
      return scores * convert(scale.operand(), scores.dtype());
    }
    const Expr depth = from_end(query_, 1);
    if (const auto known = depth.constant()) return scores * (1 / std::sqrt(std::max(*known, 1L)));
    return scores * convert(1 / sqrt(convert(iota(depth), f64)), scores.dtype());
  }

  Val masked(Val scores) const {
    if (arguments_["attn_mask"].is_given()) {
      const Val mask = mask_for(scores);
      scores = mask.dtype() == boolean ? choose(mask, scores, -kInfinity)
                                       : scores + convert(mask, scores.dtype());
    }
    if (!arguments_["is_causal"].flag()) return scores;
    const ir::Shape shape = scores.shape();
    const ir::Index at = ir::identity_index(shape);
    return choose(iota(at[at.size() - 2] - at.back(), boolean, shape), scores, -kInfinity);
  }

  Val mask_for(Val scores) const {
    const Argument given = arguments_["attn_mask"];
    const Val mask = given.tensor();
    if (mask.dtype() != boolean && mask.dtype() != f32 && mask.dtype() != query_.dtype()) {
      given.refuse("a tensor of bool, of f32 or of the query's dtype");
    }
    if (group_ == 1) return broadcast(mask, scores.shape());
    ir::Shape shape = scores.shape();
    const int axis = scores.rank() - 4;
    const Expr heads = shape[axis];
    shape.erase(shape.begin() + axis);
    shape[axis] = heads * group_;
    return split_axis(broadcast(mask, shape), axis, heads, group_);
  }

  const Arguments& arguments_;
  Val query_, key_, value_;
  int64_t group_ = 1;
};

Outcome define_attention(const Arguments& a) {
  number_draws(a);
  return Attention(a).evaluate();
}

}  // namespace

OpRows attention_ops() {
  return {
      {"scaled_dot_product_attention(query, key, value, attn_mask=None, dropout_p=0.0, "
       "is_causal=false, scale=None, enable_gqa=false, first_draw=None)",
       define_attention},
  };
}

}  // namespace polywell::frontend
