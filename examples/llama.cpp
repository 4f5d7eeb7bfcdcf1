// Generates tokens with a Llama-family checkpoint from Hugging Face, given the ids of a prompt:
//
//   llama SmolLM2-135M-Instruct --weights int8 --top-k 40 --top-p 0.9 1 4093 198 19556

#include <polywell/polywell.h>

#include <CLI/CLI.hpp>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>

namespace pw = polywell;
using Json = nlohmann::json;
using pw::Tensor;

namespace {

struct Flags {
  std::string folder, device = "cpu", weights = "bf16";
  std::vector<int64_t> prompt;
  int64_t tokens = 64, top_k = 1, seed = 0;
  double top_p = 1, temperature = 1;
  bool ignores_end = false;
};

constexpr int kGroup = 32;  // So many four-bit weights share a scale.

// A matrix is one tensor of floats, or else integers and their scales.
std::vector<Tensor> quantized(Tensor w, const std::string& format) {
  if (format == "f32" || format == "bf16") return {cast(w, *pw::parse_dtype(format))};
  w = cast(w, pw::f32);
  if (format == "int8") {
    const Tensor scales = clamp(amax(abs(w), 1, pw::keepdim) / 127, 1e-30);
    return {cast(round(w / scales), pw::i8), scales};
  }
  w = unflatten(w, 1, {-1, kGroup});
  const Tensor extreme = gather(w, 2, argmax(abs(w), 2, pw::keepdim));
  const Tensor scales = cast(where(extreme == 0, 1, extreme / -8), pw::bf16);
  const Tensor pairs =
      unflatten(flatten(cast(clamp(round(w / scales) + 8, 0, 15), pw::u8), 1), 1, {-1, 2});
  return {select(pairs, 2, 0) | select(pairs, 2, 1) << 4, scales};
}

Tensor dequantized(const std::vector<Tensor>& matrix, pw::DType dtype) {
  const Tensor& w = matrix[0];
  if (matrix.size() == 1) return cast(w, dtype);
  if (w.dtype() == pw::i8) return cast(w * matrix[1], dtype);
  const Tensor nibbles =
      reshape(pw::stack({w & 15, w >> 4}, 2), {w.size(0), matrix[1].size(1), kGroup});
  return flatten(cast((cast(nibbles, pw::f32) - 8) * matrix[1], dtype), 1);
}

std::vector<float> rotary_frequencies(const Json& config, int depth) {
  Json rope = config.value("rope_parameters", config.value("rope_scaling", Json()));
  if (rope.is_null()) rope = Json::object();
  const std::string kind = rope.value("rope_type", rope.value("type", "default"));
  if (kind != "default" && kind != "llama3") throw pw::Error("no support for rope_type " + kind);
  const float theta = rope.value("rope_theta", config.value("rope_theta", 1e4F));
  std::vector<float> frequencies;
  for (int k = 0; k < depth; k += 2) {
    float& frequency = frequencies.emplace_back(1 / std::pow(theta, float(k) / float(depth)));
    if (kind != "llama3") continue;
    const float low = rope.at("low_freq_factor"), high = rope.at("high_freq_factor");
    const float length = rope.at("original_max_position_embeddings");
    const float turns = length * frequency / (2 * std::numbers::pi_v<float>);
    const float kept = std::clamp((turns - low) / (high - low), 0.F, 1.F);
    frequency *= kept + (1 - kept) / rope.at("factor").get<float>();
  }
  return frequencies;
}

class Model {
 public:
  Model(const Flags& flags, const Json& config, pw::Device device)
      : flags_(flags),
        layers_(config.at("num_hidden_layers")),
        heads_(config.at("num_attention_heads")),
        kv_heads_(config.value("num_key_value_heads", heads_)),
        depth_(config["head_dim"].is_number() ? config["head_dim"].get<int>()
                                              : config.at("hidden_size").get<int>() / heads_),
        epsilon_(config.at("rms_norm_eps")),
        // A CPU calculates in f32 anyway, and would only lose time by rounding.
        dtype_(flags.weights == "f32" || device == pw::Device::cpu() ? pw::f32 : pw::bf16) {
    const pw::Checkpoint checkpoint(flags.folder);
    const pw::Fusion quantize(
        [&](const std::vector<Tensor>& parts) { return quantized(pw::cat(parts), flags.weights); });
    // Several matrices become one, for one product.
    const auto add_matrix = [&](const std::string& name,
                                const std::vector<std::string>& parts = {""}) {
      std::vector<pw::Array> arrays;
      for (const std::string& part : parts)
        arrays.push_back(checkpoint.read(name + part + ".weight", device));
      state_[name] = quantize(std::vector<pw::Argument>(arrays.begin(), arrays.end()));
    };
    const auto add_norm = [&](const std::string& name) {
      state_[name] = {checkpoint.read(name + ".weight", device)};
    };
    const int64_t context = std::ssize(flags.prompt) + flags.tokens;
    for (int k = 0; k < layers_; ++k) {
      const std::string layer = "model.layers." + std::to_string(k);
      add_matrix(layer + ".self_attn.", {"q_proj", "k_proj", "v_proj"});
      for (const char* name :
           {".self_attn.o_proj", ".mlp.gate_proj", ".mlp.up_proj", ".mlp.down_proj"})
        add_matrix(layer + name);
      for (const char* name : {".input_layernorm", ".post_attention_layernorm"})
        add_norm(layer + name);
      std::vector<std::byte> zeros(2 * kv_heads_ * context * depth_ * size_of(dtype_));
      state_[layer + ".cache"] = {
          {pw::View(zeros.data(), dtype_, {2 * kv_heads_, context, depth_}), device}};
    }
    add_norm("model.norm");
    add_matrix("model.embed_tokens");
    if (!config.value("tie_word_embeddings", false)) add_matrix("lm_head");
    std::vector<float> frequencies = rotary_frequencies(config, depth_);
    state_["frequencies"] = {{pw::View(frequencies.data(), pw::f32, {depth_ / 2}), device}};
  }

  std::vector<pw::Argument> arguments(const pw::View& tokens, const pw::View& position) const {
    std::vector<pw::Argument> all = {tokens, position};
    for (const auto& [name, arrays] : state_) all.insert(all.end(), arrays.begin(), arrays.end());
    return all;
  }

  // Reads the tokens from `position` on, moves that past them, and puts the next in the last's
  // place.
  void step(const std::vector<Tensor>& arguments) const {
    auto next = arguments.begin();
    const Tensor tokens = *next++, position = *next++;
    Weights weights;
    for (const auto& [name, arrays] : state_) {
      std::generate_n(std::back_inserter(weights[name]), arrays.size(), [&] { return *next++; });
    }
    const Tensor positions = position + pw::arange(tokens.size(0));
    std::vector<Tensor> rows = weights["model.embed_tokens"];
    for (Tensor& part : rows) part = index_select(part, 0, tokens);
    Tensor x = dequantized(rows, dtype_);
    for (int k = 0; k < layers_; ++k)
      x = layer(x, positions, weights, "model.layers." + std::to_string(k));
    const Tensor last = norm(select(x, 0, -1), weights["model.norm"]);
    const auto& head = weights[weights.contains("lm_head") ? "lm_head" : "model.embed_tokens"];
    const Tensor logits = linear(last, dequantized(head, dtype_), {}, pw::f32);
    update(tokens, select_scatter(tokens, sample(logits), 0, -1));
    update(position, position + tokens.size(0));
  }

 private:
  using Weights = std::map<std::string, std::vector<Tensor>>;

  Tensor norm(Tensor x, const std::vector<Tensor>& scale) const {
    return rms_norm(x, {x.size(-1)}, cast(scale[0], dtype_), epsilon_);
  }

  Tensor layer(Tensor x, Tensor positions, Weights& weights, const std::string& name) const {
    const auto project = [&](Tensor y, const char* matrix) {
      return linear(y, dequantized(weights[name + matrix], dtype_));
    };
    const Tensor qkv = project(norm(x, weights[name + ".input_layernorm"]), ".self_attn.");
    const Tensor heads = transpose(unflatten(qkv, 1, {-1, depth_}), 0, 1);
    const Tensor angles = unsqueeze(positions, 1) * weights["frequencies"][0];
    const auto rotated = [&](int first, int count) {
      const auto half = chunk(narrow(heads, 0, first, count), 2, 2);
      const Tensor c = cos(angles), s = sin(angles);
      return cast(pw::cat({half[0] * c - half[1] * s, half[1] * c + half[0] * s}, 2), dtype_);
    };
    const Tensor fresh = pw::cat({rotated(heads_, kv_heads_), slice(heads, 0, heads_ + kv_heads_)});
    const Tensor old = weights[name + ".cache"][0];
    const auto cache = chunk(update(old, index_copy(old, 1, positions, fresh)), 2);
    const Tensor is_past = pw::arange(old.size(1)) <= unsqueeze(positions, 1);
    const Tensor mixed = scaled_dot_product_attention(rotated(0, heads_), cache[0], cache[1],
                                                      is_past, 0.0, false, {}, /*enable_gqa=*/true);
    x = x + project(flatten(transpose(mixed, 0, 1), 1), ".self_attn.o_proj");
    const Tensor h = norm(x, weights[name + ".post_attention_layernorm"]);
    return x + project(silu(project(h, ".mlp.gate_proj")) * project(h, ".mlp.up_proj"),
                       ".mlp.down_proj");
  }

  Tensor sample(Tensor logits) const {
    if (flags_.top_k == 1) return argmax(logits);
    const auto [best, ids] = topk(logits / flags_.temperature, flags_.top_k);
    const Tensor p = softmax(best, 0);
    const Tensor choice = multinomial(where(cumsum(p, 0) - p < flags_.top_p, p, 0), 1);
    return select(gather(ids, 0, choice), 0, 0);
  }

  const Flags& flags_;
  int layers_;
  int64_t heads_, kv_heads_, depth_;
  double epsilon_;
  pw::DType dtype_;
  std::map<std::string, std::vector<pw::Array>> state_;  // The weights and the caches.
};

void generate(Flags& flags) {
  std::ifstream file(flags.folder + "/config.json");
  if (!file) throw pw::Error("cannot read " + flags.folder + "/config.json");
  Json config = Json::parse(file);
  config.emplace("head_dim", nullptr);
  if (config["model_type"] != "llama" || config["attention_bias"] == true ||
      config["mlp_bias"] == true) {
    throw pw::Error("the model_type must be llama, without biases");
  }
  const Json ends = config["eos_token_id"];  // One or several.
  const pw::Device device = pw::Device::named(flags.device);
  const Model model(flags, config, device);
  const pw::Fusion step([&](const std::vector<Tensor>& all) { model.step(all); }, {.name = "step"});
  pw::manual_seed(flags.seed);

  int64_t zero = 0;
  const pw::Array position(pw::View(&zero, pw::i64, {}), device);
  const pw::Array prompt(pw::View(flags.prompt.data(), pw::i64, {std::ssize(flags.prompt)}),
                         device);
  step(model.arguments(prompt, position));
  const pw::Array token(prompt.slice(0, -1, prompt.sizes()[0]), device);
  const std::vector<pw::Argument> arguments = model.arguments(token, position);
  const pw::Replay next_token(step.plan(arguments), arguments, {});

  const auto start = std::chrono::steady_clock::now();
  int64_t steps = 0;
  for (;; ++steps) {
    const int64_t id = token.to_vector<int64_t>()[0];
    std::printf("%ld\n", id);
    const bool is_end = !flags.ignores_end && std::count(ends.begin(), ends.end(), id) > 0;
    if (is_end || steps + 1 == flags.tokens) break;
    next_token();
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (device.kind == pw::Device::Kind::Simulator) {
    const pw::Counters counters = count(device, arguments, next_token);
    std::fprintf(stderr, "%zu launches and %lu bytes a token, ", counters.launches.size(),
                 counters.footprint_bytes);
  } else {
    std::fprintf(stderr, "%.1f tokens a second, ", static_cast<double>(steps) / seconds.count());
  }
  std::fprintf(stderr, "%ld compilations\n", step.compilations());
}

}  // namespace

int main(int count, char** words) try {
  Flags flags;
  CLI::App app("Generates tokens with a Llama-family checkpoint.");
  app.add_option("FOLDER", flags.folder, "With config.json and .safetensors files")->required();
  app.add_option("ID", flags.prompt, "The prompt's tokens")->required();
  app.add_option("--device", flags.device, "cpu, cuda, sim or auto");
  app.add_option("--weights", flags.weights)->check(CLI::IsMember({"f32", "bf16", "int8", "int4"}));
  app.add_option("--tokens", flags.tokens, "At most so many")->check(CLI::PositiveNumber);
  app.add_option("--top-k", flags.top_k, "1 takes the likeliest")->check(CLI::PositiveNumber);
  app.add_option("--top-p", flags.top_p)->check(CLI::PositiveNumber);
  app.add_option("--temperature", flags.temperature)->check(CLI::PositiveNumber);
  app.add_option("--seed", flags.seed);
  app.add_flag("--ignore-end", flags.ignores_end, "Go on past the token that ends a text");
  CLI11_PARSE(app, count, words);
  generate(flags);
} catch (const std::exception& error) {
  std::fprintf(stderr, "llama: %s\n", error.what());
  return 1;
}
