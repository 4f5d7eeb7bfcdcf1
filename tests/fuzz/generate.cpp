// Grows a graph file by proposing random lines. The front end and the reference evaluator judge
// each: it stays if it is valid, small, and its values keep later lines well conditioned.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "polywell/error.h"
#include "reference/evaluate.h"
#include "tests/fuzz/case.h"
#include "tools/workload.h"

namespace polywell::test {
namespace {

/// How far two correct implementations may disagree on a value.
enum class Grade : uint8_t {
  Exact,    ///< Small whole numbers, whose sums and products no order of evaluation changes.
  Close,    ///< Inexact but never negative, so that nothing cancels.
  Rounded,  ///< Close, then rounded to a narrow float. It is only moved from here on.
};

/// Lines that take operands up to one grade. They give `gives`, or their worst operand's grade.
struct Forms {
  int weight;
  Grade takes;
  Grade gives;
  std::vector<const char*> lines;
};

// $a is an operand, $b and $c broadcast with it, and $z is any exact value. $d and $e are axes of
// $a, $D is a set of them, $p a permutation, $s another shape, and $n the size along $d.
// $i and $j are small integers, $m is 2 to 4, $k a bool, $t any dtype and $f a float one.
// The sign of a zero may depend on the order of a reduction, so no line may show it.
// clang-format off
const std::vector<Forms> kForms = {
    {8, Grade::Rounded, Grade::Exact, {
        "permute($a, $p)", "permute($a, $p)", "transpose($a, $d, $e)", "reshape($a, $s)",
        "reshape($a, $s)", "reshape($a, $s)", "reshape(permute($a, $p), size($a))", "flatten($a)",
        "flatten($a, $d)", "unflatten($a, $d, [$m, -1])", "unflatten($a, $d, [-1, $m])",
        "squeeze($a)", "unsqueeze($a, $d)", "flip($a, $D)", "select($a, $d, $i)",
        "expand(unsqueeze($a, 0), [$m] + size($a))", "expand($a[..., None], size($a) + [$m])",
        "repeat($a, $r)", "slice($a, $d, $i)", "slice($a, $d, None, $i)", "slice($a, $d, $i, $j)",
        "slice($a, $d, $i, None, $m)", "narrow($a, $d, $n // 4, $n // 2)",
        "chunk($a, $m, $d)[-1]", "chunk($a, 2, $d)[0]", "split($a, [1, $n - 1], $d)[1]",
        "roll($a, $i, $d)", "roll($a, $i)", "tril($a, $i)", "triu($a, $i)", "clone($a)",
        "$a[..., ::2]", "$a[..., 1::2]", "flatten(expand($a[..., None], size($a) + [$m]), -2)"}},
    {3, Grade::Close, Grade::Exact, {
        "cat([$a, $a], $d)", "cat([$a, abs($b)], $d)", "cat([abs($b), $a, abs($c)], $d)",
        "cat([slice($a, $d, $i), slice($a, $d, 0, $i)], $d)", "stack([$a, abs($b)], $d)",
        "stack([$a, $a + 1], -1)", "flatten(stack([$a[..., 1::2], $a[..., ::2]], -1), -2)",
        "pad($a, [$i, $j])", "pad($a, [$m, 0, $i, $j], value=3)",
        "pad($a, [1, 2], \"reflect\")", "pad($a, [$m, 1], \"replicate\")",
        "pad($a, [2, 1], \"circular\")"}},
    {2, Grade::Rounded, Grade::Exact, {
        "index_select($a, $d, cast(flatten($z), i64) % $n)",
        "index_select($a, $d, (arange(B) * $m) % $n)",
        "gather($a, $d, expand(cast($z, i64) % $n, size($a)))",
        "gather($a, $d, randint(0, $n, size($a)))", "embedding(cast($z, i32) % size($a, 0), $a)"}},
    {6, Grade::Exact, Grade::Exact, {
        "$a + $b", "$a + $b", "$a - $b", "$a * $b", "$a * $b + $c", "$a + $i", "$a * $i", "-$a",
        "$a + $n", "$a * scale", "$a + flip($a, $D)", "$a + transpose($a, $d, $e)",
        "$a - roll($a, $i, $d)", "maximum($a, $b)", "clamp($a, $i, 4)", "relu($a)", "sign($a)",
        "$a // $m", "$a % $m", "fmod($a, $m)", "$a < $b", "$a == $b", "$a >= $i", "$a & $b",
        "$a ^ $b", "~$a", "$a >> 1", "logical_or($a, $b)", "where($a > $b, $a, $c)",
        "masked_fill($a, $b > 1, $i)", "cast($a, $t)", "cast($a, $t)", "cast($a, $f)",
        "bitcast($a + 0, i8)", "dropout($a, 0.5)", "$a + floor(rand_like(cast($a, f32)) * 4)",
        "$a + arange(size($a, -1)) % 5", "$a * eye(size($a, -2), size($a, -1))",
        "full_like($a, $i)", "$a[..., None] * tensor([1, -2, 3])", "$a[..., None] + flatten($z)",
        "$a + tensor([3, 1, 4, 1, 5, 0, 2, 6, 5, 3, 5, 0, 2, 7, 1, 3, 2, 3, 0, 4])[:size($a, -1)]",
        "matmul($a, transpose($a, -1, -2))", "$a | $b", "$a << 2", "minimum($a, $b)",
        "addcmul($a, $b, $c, value=2)", "lerp(cast($a, f32), cast($b, f32), 2)", "$a ** 2",
        "div($a, $m, rounding_mode=\"trunc\")", "round($a / 4)", "ceil($a / 2)",
        "threshold_backward($a, $b, $i)", "tanh_backward(cast($a, f32), cast($b, f32))",
        "foreach_add([$a, $z], $i)[1]", "foreach_mul([$a, $z], [$b, $z])[0]",
        "isnan($a / $b)", "isinf(log(abs($a)))", "nan_to_num(floor($a / abs($b)), 1, 2, 3)",
        "native_dropout(cast($a, f32), 0.5)[1]"}},
    {5, Grade::Exact, Grade::Exact, {
        "sum($a, $D, $k)", "sum($a, $d, $k)", "sum($a * $b, $d, $k)", "sum($a)", "amax($a, $D, $k)",
        "amin($a, $d, $k)", "argmax($a, $d, $k)", "argmin($a, $D, $k)", "max($a, $d, $k)[1]",
        "any($a > 3, $D, $k)", "all($a, $d, $k)", "prod(($a > 0) * 2 - 1, $D, $k)",
        "$a - amax($a, $D, true)", "$a + sum($a, $d, true) % 7", "sum($a, $d) + sum($b, $e)",
        "sum($a - amin($a, $d, true), $e, $k)", "gather($a, $d, argmax($a, $d, true))",
        "argmax($a / abs($b), $d, $k)", "isnan(amax($a / $b, $D, $k))",
        "isinf(sum(1 / abs($a), $d))",
        "isnan(softmax(masked_fill(cast($a, f32), $a > 0, -inf), $d))",
        "softmax_backward(cast($a, f32), cast(abs($a), f32), $d)",
        "nll_loss($a, cast($a[:, 0], i64) % size($a, 1), reduction=\"none\")"}},
    {3, Grade::Close, Grade::Close, {
        "softmax($a, $d)", "softmax(cast($a, f32) / 4, $d)", "1 - log_softmax($a, $d)",
        "logsumexp(abs($a) + 1, $D, $k)", "mean(abs($a), $D, $k)",
        "var(cast($a, f32), $D, keepdim=$k) + 1",
        "var_mean(abs($a), $d, correction=0, keepdim=$k)[1]",
        "layer_norm(cast($a, f32), [size($a, -1)], eps=1.0) + 8",
        "rms_norm(abs($a), [size($a, -1)], eps=1.0)",
        "group_norm(cast($a, f32), $m, eps=1.0) + 8",
        "batch_norm(cast($a, f32), None, None, training=true, eps=1.0) + 8",
        "abs($a) / (sum(abs($a), $D, true) + 1)", "std(cast($a, f32), $D, keepdim=$k) + 1",
        "instance_norm(cast($a, f32), eps=1.0) + 8",
        "cross_entropy(cast($a, f32), arange(size($a, 0)) % size($a, 1), reduction=\"none\") + 1",
        "log_softmax_backward(abs($a) / 64, log_softmax(cast($a, f32), $d), $d) + 16",
        "instance_norm_backward(cast($a, f32), flip(cast($a, f32), $D), eps=1.0)[0] + 16",
        "rms_norm_backward($a / 4, $a / 8, [size($a, -1)], ones_like($a[..., :1], f32))[0] + 16"}},
    {2, Grade::Close, Grade::Close, {
        "abs($a) + abs($b)", "abs($a * $b)", "abs($a) / (abs($b) + 1)", "sqrt(abs($a))",
        "sigmoid($a)", "exp($a / 8)", "tanh(abs($a))", "gelu(abs($a))", "sum(abs($a), $D, $k)",
        "amax(abs($a), $D, $k)", "cast(abs($a), $f)", "abs($a) * rate", "rsqrt(abs($a) + 1)",
        "log1p(abs($a))", "log2(abs($a) + 2)", "expm1(abs($a) / 16)", "erf(abs($a))",
        "sin($a / 8) + 2", "cos($a / 8) + 2", "atan2(abs($a), abs($b) + 1)",
        "hypot($a / 2, $b / 2)", "pow(abs($a) + 1, 0.7)", "asinh(abs($a))",
        "softplus($a / 2)", "silu(abs($a))",
        "logaddexp(abs($a) / 2, abs($b) / 2)", "gelu_backward(abs($a) / 2, abs($a) / 2)",
        "randn_like(cast($a, f32)) + 8"}},
};
// clang-format on

const std::vector<std::string> kFloats = {"f32", "f32", "f32", "bf16", "f16", "f64"};
const std::vector<std::string> kDTypes = {"f32", "f32", "f32", "f32", "f32", "bf16", "bf16", "f16",
                                          "f64", "i32", "i64", "i16", "i8",  "u8",   "bool"};
const std::vector<int64_t> kSizes = {1, 2, 2,  3,  3,  4,  4,  5,  6, 7,
                                     8, 8, 12, 16, 24, 31, 32, 33, 64};
const std::vector<int64_t> kLongSizes = {96, 127, 128, 260, 520, 1024, 1031, 2056, 4100};
constexpr int64_t kMostElements = 20000;
/// For the few graphs that are enlarged once they are complete.
constexpr int64_t kMostEnlarged = 300000;
/// With kMostElements, keeps nearly every partial sum of a reduction exact in f32.
constexpr double kLargestExact = 1024;

struct Value {
  std::string name;
  Grade grade;
  bool is_used = false;
  std::vector<int64_t> sizes;
  std::vector<std::string> shape;  ///< In terms of the declared sizes.
};

bool suits(Grade grade, const reference::HostTensor& tensor) {
  return std::ranges::all_of(tensor.values(), [&](double x) {
    if (grade == Grade::Exact) return std::abs(x) <= kLargestExact && x == std::floor(x);
    return x == 0 || (x >= 1e-4 && x <= 32);
  });
}

bool broadcast_together(std::span<const int64_t> a, std::span<const int64_t> b) {
  return std::ranges::all_of(std::vector<size_t>{1, 2, 3, 4, 5, 6}, [&](size_t k) {
    if (k > std::min(a.size(), b.size())) return true;
    const int64_t x = a[a.size() - k], y = b[b.size() - k];
    return x == y || x == 1 || y == 1;
  });
}

/// Evaluates `values` at these sizes and fills in their shapes. False if one is unfit.
bool inspect(std::string text, const tools::Sizes& sizes, std::span<Value> values,
             int64_t most_elements = kMostElements) try {
  for (const Value& value : values) text += fmt::format("output {}\n", value.name);
  auto workload = tools::Workload::parse(text, "fuzz.pw");
  workload.resize(sizes);
  const ir::Graph graph = workload.graph();
  for (const ir::Node& node : graph.nodes) {
    int64_t elements = 1;
    for (const ir::Expr& size : node.shape) elements *= std::max(graph.sizes.example(size), 1L);
    if (elements > most_elements || node.shape.size() > 6) return false;
  }
  const auto inputs = workload.inputs({}, 0);
  std::vector<reference::HostView> views;
  for (const auto& input : inputs) views.push_back(input.view());
  const auto results = reference::evaluate(graph, views).outputs;
  for (size_t k = 0; k < values.size(); ++k) {
    Value& value = values[k];
    if (!suits(value.grade, results[k])) return false;
    const DType dtype = results[k].dtype;
    if (value.grade == Grade::Close && size_of(dtype) < 4) value.grade = Grade::Rounded;
    value.sizes = results[k].sizes;
    value.shape.clear();
    for (const ir::Expr& size : graph[graph.outputs[k].node].shape) {
      value.shape.push_back(ir::to_string(size));
    }
  }
  return true;
} catch (const InternalError& error) {
  throw InternalError(fmt::format("{}\n{}", error.what(), text));
} catch (const Error&) {
  return false;
}

template <class Items>
std::string list_of(const Items& items) {
  return fmt::format("[{}]", fmt::join(items, ", "));
}

class Generator {
 public:
  explicit Generator(uint64_t seed) : dice_(seed) {}

  Case generate() {
    declare_sizes();
    while (values_.empty()) add_input(random_shape());
    const size_t length = 3 + dice_.below(dice_.one_in(4) ? 16 : 8);
    for (int tries = 0; tries < 80 && values_.size() < length; ++tries) propose();

    if (dice_.one_in(12)) enlarge();

    Case made;
    for (int k = 0; k < 6; ++k) {
      const tools::Sizes other = nearby_sizes();
      std::vector<Value> copies = values_;
      if (other != sizes_ && inspect(text_, other, copies)) made.other_sizes.push_back(other);
    }
    add_results();
    made.text = text_;
    choose_setting(made, dice_);
    return made;
  }

 private:
  /// Each size has an input of its own, so that a call always determines it.
  void declare_sizes() {
    sizes_ = {{"A", dice_.pick(kSizes)}, {"B", dice_.pick(kSizes)}, {"C", 2 + dice_.below(4)}};
    if (dice_.one_in(3)) sizes_["A"] = dice_.pick(kLongSizes);
    if (dice_.one_in(25)) sizes_["B"] = 0;
    for (const auto& [name, size] : sizes_) {
      text_ += fmt::format("size {0} = {1}\ninput of_{0}: u8[{0}]\n", name, size);
    }
    text_ += "input scale: int = 2\ninput rate: float = 0.3\n";
  }

  /// Proposing lines at a large size would be slow, so A grows afterwards, where the graph allows.
  void enlarge() {
    tools::Sizes larger = sizes_;
    larger["A"] = dice_.pick<int64_t>({1031, 4096, 8200, 16384, 50257, 65537});
    std::vector<Value> values = values_;
    if (!inspect(text_, larger, values, kMostEnlarged)) return;
    text_.replace(0, text_.find('\n'), fmt::format("size A = {}", larger["A"]));
    std::tie(sizes_, values_) = std::pair(larger, values);
  }

  tools::Sizes nearby_sizes() {
    tools::Sizes other = sizes_;
    for (auto& [name, size] : other) {
      size = dice_.pick<int64_t>(
          {size, size, size, size + 1, size * 2, size / 2, size + 8, dice_.pick(kSizes)});
    }
    return other;
  }

  std::vector<std::string> random_shape() {
    const std::vector<std::string> names = {"A", "B", "C", "C"};
    const int rank = dice_.pick<int>({1, 2, 2, 2, 3, 3, 4});
    std::vector<std::string> shape;
    for (const int axis : dice_.permutation(rank)) {
      const std::string& name = names[axis];
      shape.push_back(dice_.pick<std::string>({name, name, name, name, "2 * " + name, name + " + 1",
                                               std::to_string(sizes_[name]),
                                               std::to_string(dice_.pick(kSizes))}));
    }
    return shape;
  }

  bool add(const std::string& before, const std::string& after, Grade grade) {
    Value value{fmt::format("v{}", values_.size()), grade};
    const std::string longer = text_ + before + value.name + after + "\n";
    if (!inspect(longer, sizes_, {&value, 1})) return false;
    // Empty tensors spread, and leave nothing to compare.
    if (std::ranges::count(value.sizes, 0) > 0 && sizes_["B"] > 0 && !dice_.one_in(8)) return false;
    text_ = longer;
    values_.push_back(value);
    return true;
  }

  bool add_input(const std::vector<std::string>& shape) {
    const std::string dtype =
        dice_.one_in(30) ? dice_.pick<std::string>({"f8e4m3", "f8e5m2"}) : dice_.pick(kDTypes);
    const int least = dtype == "u8" ? 0 : -3;
    const std::string rest =
        fmt::format(": {0}{1} = randint({2}, 5, {1})", dtype, list_of(shape), least);
    if (!add("input ", rest, Grade::Exact)) return false;
    inputs_.push_back(values_.size() - 1);
    return true;
  }

  /// The position of a value, more likely a late one, or else of the first input.
  size_t choose(Grade worst, std::span<const int64_t> sizes = {}) {
    for (int tries = 0; tries < 8; ++tries) {
      const size_t position = dice_.one_in(2) ? values_.size() - 1 : dice_.below(values_.size());
      const Value& value = values_[position];
      if (value.grade <= worst && broadcast_together(value.sizes, sizes)) return position;
    }
    return 0;
  }

  size_t choose_partner(const Value& value, Grade worst) {
    std::vector<std::string> shape = value.shape;
    for (std::string& size : shape) size = dice_.one_in(4) ? "1" : size;
    if (!shape.empty() && dice_.one_in(4)) shape.erase(shape.begin());
    return dice_.one_in(3) && add_input(shape) ? values_.size() - 1 : choose(worst, value.sizes);
  }

  /// The same factors in another order, some of them joined or split.
  std::string regrouped(const Value& value) {
    std::vector<std::string> shape;
    for (const int axis : dice_.permutation(static_cast<int>(value.shape.size()))) {
      const std::string size = "(" + value.shape[axis] + ")";
      const int factor = 2 + dice_.below(3);
      if (value.sizes[axis] % factor == 0 && dice_.one_in(3)) {
        shape.insert(shape.begin() + dice_.below(shape.size() + 1), std::to_string(factor));
        shape.push_back(fmt::format("{} // {}", size, factor));
      } else if (!shape.empty() && dice_.one_in(3)) {
        shape.back() += " * " + size;
      } else {
        shape.push_back(size);
      }
    }
    if (!shape.empty() && dice_.one_in(3)) shape[dice_.below(shape.size())] = "-1";
    return list_of(shape);
  }

  std::string parameter(char letter, const Value& value, int axis) {
    const int rank = static_cast<int>(value.sizes.size());
    std::vector<int> axes = dice_.permutation(rank);
    switch (letter) {
      case 'd': return std::to_string(axis);
      case 'e': return std::to_string(dice_.below(std::max(rank, 1)));
      case 'D': return list_of(std::span(axes).first(std::min(rank, 1 + dice_.below(2))));
      case 'p': return list_of(axes);
      case 'r':
        for (int& repeats : axes) repeats = 1 + repeats % 2;
        return list_of(axes);
      case 's': return regrouped(value);
      case 'n': return fmt::format("size({}, {})", value.name, axis);
      case 'm': return std::to_string(2 + dice_.below(3));
      case 'k': return dice_.one_in(2) ? "true" : "false";
      case 't': return dice_.pick(kDTypes);
      case 'f': return dice_.pick(kFloats);
      default: return std::to_string(dice_.pick<int>({-3, -2, -1, 0, 1, 1, 2, 3, 4, 8}));
    }
  }

  void propose() {
    std::vector<const Forms*> tickets;
    for (const Forms& forms : kForms) tickets.insert(tickets.end(), forms.weight, &forms);
    const Forms& forms = *dice_.pick(tickets);

    std::map<char, size_t> operands = {{'a', choose(forms.takes)}};
    const Value first = values_[operands['a']];
    const int axis = dice_.below(std::max<size_t>(first.sizes.size(), 1));
    std::map<char, std::string> words = {{'a', first.name}};
    std::string line = " = ";
    for (const char* c = dice_.pick(forms.lines); *c != 0; ++c) {
      if (*c != '$') {
        line += *c;
        continue;
      }
      const char letter = *++c;
      if (!words.contains(letter)) {
        if (letter == 'b' || letter == 'c') operands[letter] = choose_partner(first, forms.takes);
        if (letter == 'z') operands[letter] = choose(Grade::Exact);
        words[letter] = operands.contains(letter) ? values_[operands[letter]].name
                                                  : parameter(letter, first, axis);
      }
      line += words[letter];
    }
    Grade grade = forms.gives;
    for (const auto& [letter, position] : operands)
      grade = std::max(grade, values_[position].grade);
    if (!add("", line, grade)) return;
    for (const auto& [letter, position] : operands) values_[position].is_used = true;
  }

  void add_results() {
    for (const size_t input : inputs_) {
      if (!dice_.one_in(3)) continue;
      const Value& value = values_[choose(Grade::Exact, values_[input].sizes)];
      const std::string line = fmt::format("update {} = {}\n", values_[input].name, value.name);
      if (inspect(text_ + line, sizes_, {})) text_ += line;
    }
    for (size_t k = 0; k < values_.size(); ++k) {
      const Value& value = values_[k];
      if (std::ranges::count(inputs_, k) > 0 || (value.is_used && !dice_.one_in(5))) continue;
      if (dice_.one_in(8)) {
        text_ += fmt::format("{0}_out = with_memory_order({0}, {1})\noutput {0}_out\n", value.name,
                             parameter('p', value, 0));
      } else if (dice_.one_in(12)) {
        text_ += fmt::format("{0}_out = allow_alias({0})\noutput {0}_out\n", value.name);
      } else {
        text_ += fmt::format("output {}\n", value.name);
      }
    }
  }

  Dice dice_;
  tools::Sizes sizes_;
  std::string text_;
  std::vector<Value> values_;
  std::vector<size_t> inputs_;
};

}  // namespace

Case generate(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace polywell::test
