// Trains a small transformer on sums, such as "17+25=42 ", from C++ alone. One fusion is a whole
// step: the loss, its gradients, clipping and AdamW.
//
//     train_transformer [DEVICE [STEPS [FILE]]]
//
// FILE gets the first weights as f32 and then each batch as i64, for another program to follow.

#include <polywell/polywell.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>

namespace pw = polywell;
using Tensors = std::vector<pw::Tensor>;

namespace {

constexpr int kLetters = 64, kWidth = 128, kHeads = 4, kLayers = 2, kBatch = 16, kLength = 64;
constexpr double kRate = 1e-3, kBeta1 = 0.9, kBeta2 = 0.95, kDecay = 0.1, kLargestNorm = 1;

/// Matrices are drawn at random, and vectors start at `fill`.
struct Parameter {
  std::vector<int64_t> sizes;
  float fill = 0;
};

/// In the order in which `loss_of` takes them.
std::vector<Parameter> parameters() {
  std::vector<Parameter> all = {{{kLetters, kWidth}}, {{kLength, kWidth}}};
  const auto add_norm = [&] { all.insert(all.end(), {{{kWidth}, 1}, {{kWidth}}}); };
  const auto add_linear = [&](int from, int to) { all.insert(all.end(), {{{to, from}}, {{to}}}); };
  for (int layer = 0; layer < kLayers; ++layer) {
    add_norm();
    add_linear(kWidth, 3 * kWidth);
    add_linear(kWidth, kWidth);
    add_norm();
    add_linear(kWidth, 4 * kWidth);
    add_linear(4 * kWidth, kWidth);
  }
  add_norm();
  add_linear(kWidth, kLetters);
  return all;
}

/// `text` has one more letter in each row than the model reads: the last one to predict.
pw::Tensor loss_of(const Tensors& weights, const pw::Tensor& text) {
  auto next = weights.begin() + 2;
  const auto norm = [&](const pw::Tensor& x) {
    next += 2;
    return layer_norm(x, {kWidth}, next[-2], next[-1]);
  };
  const auto dense = [&](const pw::Tensor& x) {
    next += 2;
    return linear(x, next[-2], next[-1]);
  };
  pw::Tensor x = embedding(narrow(text, 1, 0, kLength), weights[0]) + weights[1];
  for (int layer = 0; layer < kLayers; ++layer) {
    const pw::Tensor heads = unflatten(dense(norm(x)), -1, {3, kHeads, kWidth / kHeads});
    const auto part = [&](int k) { return transpose(select(heads, 2, k), 1, 2); };
    const pw::Tensor mixed = scaled_dot_product_attention(part(0), part(1), part(2), {}, 0.0, true);
    x = x + dense(flatten(transpose(mixed, 1, 2), 2));
    x = x + dense(gelu(dense(norm(x))));
  }
  return cross_entropy(flatten(dense(norm(x)), 0, 1), flatten(narrow(text, 1, 1, kLength)));
}

/// The arguments are the weights, their two moments, a batch, and the number of the step from 1.
pw::Tensor train_step(const Tensors& arguments) {
  const auto count = std::ssize(arguments) / 3;
  const auto part = [&](int k) {
    return Tensors(arguments.begin() + k * count, arguments.begin() + (k + 1) * count);
  };
  const Tensors weights = part(0);
  const pw::Tensor loss = loss_of(weights, arguments[3 * count]), step = arguments.back();
  const Tensors gradients = grad(loss, weights);

  const Tensors squares = foreach ([](const pw::Tensor& g) { return sum(g * g); }, gradients);
  const pw::Tensor scale = clamp(kLargestNorm / (sqrt(sum(stack(squares))) + 1e-6), {}, 1);
  const auto adamw = [&](pw::Tensor weight, pw::Tensor gradient, pw::Tensor mean,
                         pw::Tensor power) {
    gradient = gradient * scale;
    mean = update(mean, lerp(mean, gradient, 1 - kBeta1));
    power = update(power, lerp(power, gradient * gradient, 1 - kBeta2));
    const pw::Tensor spread = sqrt(power / (1 - pow(kBeta2, step))) + 1e-8;
    update(weight, weight * (1 - kRate * kDecay) - kRate / (1 - pow(kBeta1, step)) * mean / spread);
  };
  foreach (adamw, weights, gradients, part(1), part(2));
  return loss;
}

std::vector<int64_t> draw_batch(std::mt19937& random) {
  std::string text;
  while (text.size() < size_t{kBatch} * (kLength + 1)) {
    const auto a = random() % 50, b = random() % 50;
    text += std::to_string(a) + "+" + std::to_string(b) + "=" + std::to_string(a + b) + " ";
  }
  return {text.begin(), text.begin() + ptrdiff_t{kBatch} * (kLength + 1)};
}

template <class Element>
pw::Array upload(std::vector<Element> elements, pw::DType dtype, const std::vector<int64_t>& sizes,
                 pw::Device device, std::ofstream& record) {
  record.write(reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(Element));
  return {pw::View(elements.data(), dtype, sizes), device};
}

}  // namespace

int main(int argc, char** argv) try {
  const pw::Device device = pw::Device::named(argc > 1 ? argv[1] : "cpu");
  const int steps = std::max(argc > 2 ? std::stoi(argv[2]) : 50, 2);
  std::ofstream record, nowhere;
  if (argc > 3) record.open(argv[3], std::ios::binary);

  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<pw::Array> state;
  for (const bool is_moment : {false, true, true}) {
    for (const auto& [sizes, fill] : parameters()) {
      std::vector<float> elements(pw::spec(pw::f32, sizes).elements(), is_moment ? 0 : fill);
      if (!is_moment && sizes.size() == 2)
        std::ranges::generate(elements, [&] { return normal(random); });
      state.push_back(upload(elements, pw::f32, sizes, device, is_moment ? nowhere : record));
    }
  }

  const pw::Fusion fusion(train_step, {.name = "train_step"});
  std::vector<float> losses;
  std::vector<double> milliseconds;
  for (int step = 1; step <= steps; ++step) {
    const pw::Array batch =
        upload(draw_batch(random), pw::i64, {kBatch, kLength + 1}, device, record);
    std::vector<pw::Argument> arguments(state.begin(), state.end());
    arguments.insert(arguments.end(), {batch, step});
    const auto start = std::chrono::steady_clock::now();
    losses.push_back(fusion(arguments)[0].to_vector<float>()[0]);
    milliseconds.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
    std::printf("step %d: loss %.6f in %.2f ms\n", step, losses.back(), milliseconds.back());
  }
  return losses.back() < losses.front() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "train_transformer: %s\n", error.what());
  return 1;
}
