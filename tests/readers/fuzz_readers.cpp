// Whatever the bytes, a reader gives a result or an Error.
//
//     fuzz_readers --pw|--plan|--npy|--npz|--safetensors|--index CORPUS_FOLDER [libFuzzer's flags]

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "formats/npy.h"
#include "formats/safetensors.h"
#include "formats/tensor_files.h"
#include "polywell/error.h"
#include "runtime/plan/executable.h"
#include "runtime/plan/plan_file.h"
#include "support/files.h"
#include "support/hash.h"
#include "tools/npz.h"
#include "tools/workload.h"

namespace polywell::test {
namespace {

using Files = std::vector<std::string>;

void require(bool condition) {
  if (!condition) std::abort();
}

Files graph_files() {
  Files texts;
  for (const char* folder :
       {"tests/hazards", "benchmarks/workloads", "benchmarks/everyday", "benchmarks/products"}) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      texts.push_back(read_file(file.path()));
    }
  }
  return texts;
}

void read_graph_file(std::string_view text) {
  const frontend::GraphFile file = frontend::GraphFile::parse(text);
  ir::verify(file.trace().graph);
  for (const ir::Graph& example : file.examples()) ir::verify(example);
}

tools::NamedTensors some_tensors() {
  return {{"a", tools::HostTensor::zeros(f32, {2, 3})},
          {"b", tools::HostTensor::zeros(boolean, {})},
          {"c", tools::HostTensor::zeros(i64, {0, 5})}};
}

Files npy_files() {
  Files files;
  for (const auto& named : some_tensors()) files.push_back(tools::encode_npy(named.second));
  return files;
}

void read_npy(std::string_view bytes) {
  const tools::HostTensor tensor = tools::decode_npy(bytes);
  require(tools::decode_npy(tools::encode_npy(tensor)).bytes == tensor.bytes);
}

/// Adds a tensor to the file, which must leave each of the others as readable as it was.
void check_rewriting(std::string_view bytes, tools::ListedTensors (*list)(std::string_view),
                     std::string (*encode)(const tools::NamedTensors&, std::string_view)) {
  const auto contents = [](const std::function<tools::HostTensor()>& decode) {
    try {
      return std::optional(decode().bytes);
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      return std::optional<std::vector<std::byte>>();
    }
  };
  tools::ListedTensors before = list(bytes);
  for (const auto& named : before) contents(named.second);
  const std::string rewritten = encode({{"new", tools::HostTensor::zeros(f32, {3})}}, bytes);
  const tools::ListedTensors after = list(rewritten);
  before.erase("new");
  for (const auto& [name, decode] : before) {
    require(after.contains(name) && contents(after.at(name)) == contents(decode));
  }
}

Files npz_files() {
  return {tools::encode_npz(some_tensors()), read_file("tests/tools/files/compressed.npz")};
}

void read_npz(std::string_view bytes) {
  check_rewriting(bytes, tools::list_npz, tools::encode_npz);
}

std::string safetensors_file(const tools::NamedTensors& tensors, std::string_view old) {
  std::string bytes;
  tools::encode_safetensors(tensors, old, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

Files safetensors_files() {
  return {safetensors_file(some_tensors(), {}), read_file("tests/tools/files/mixed.safetensors")};
}

void read_safetensors(std::string_view bytes) {
  check_rewriting(bytes, tools::list_safetensors, safetensors_file);
}

Files index_files() {
  return {read_file("tests/tools/files/sharded/model.safetensors.index.json")};
}

void read_index(std::string_view bytes) {
  if (tools::format_of(bytes) == tools::FileFormat::ShardIndex) tools::decode_shard_index(bytes);
}

constexpr size_t kPlanBodyAt = 36;

/// Bodies alone, without the long texts that the reader only copies.
Files plan_bodies() {
  Files bodies;
  for (const char* value : {"dropout(x, 0.5) * scale", "matmul(x, x) / sum(x)"}) {
    const auto workload = tools::Workload::parse(
        fmt::format("size N = 8\ninput x: f32[N, N]\ninput scale: float\ny = {}\noutput y", value),
        "seed.pw");
    runtime::PlanData plan = workload.fusion({.products = Products::Library})
                                 .compile(workload.specs(), Target("sm_90"))
                                 .executable()
                                 .data();
    for (runtime::Program& program : plan.programs) {
      program.report.dot.clear();
      program.report.listings.clear();
      for (runtime::Kernel& kernel : program.kernels) {
        kernel.code = kernel.ptx = kernel.info.summary = "";
        kernel.listings.clear();
      }
    }
    bodies.push_back(runtime::serialize(plan).substr(kPlanBodyAt));
  }
  return bodies;
}

/// Behind a valid header, or the checksum would refuse nearly everything.
void read_plan_body(std::string_view body) {
  const Fingerprint checksum = fingerprint(body);
  const std::string bytes =
      std::string(runtime::kPlanMagic) + tools::encode_little_endian(runtime::kPlanFormat, 4) +
      tools::encode_little_endian(body.size(), 8) + tools::encode_little_endian(checksum.high, 8) +
      tools::encode_little_endian(checksum.low, 8) + std::string(body);
  const Plan plan(
      std::make_shared<runtime::Executable>(runtime::deserialize(bytes, "plan"), Provenance()));
  const std::vector<Argument> arguments = {spec(f32, {8, 8}), 1.0};
  plan.explain(arguments);
  plan.output_specs(arguments);
}

struct Format {
  std::string_view flag;
  Files (*seeds)();
  void (*read)(std::string_view bytes);
};

constexpr Format kFormats[] = {{"--pw", graph_files, read_graph_file},
                               {"--npy", npy_files, read_npy},
                               {"--npz", npz_files, read_npz},
                               {"--index", index_files, read_index},
                               {"--safetensors", safetensors_files, read_safetensors},
                               {"--plan", plan_bodies, read_plan_body}};

const Format* format = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  format = std::ranges::find(kFormats, *count > 2 ? (*words)[1] : "", &Format::flag);
  if (format == std::end(kFormats)) {
    fmt::print(stderr,
               "usage: fuzz_readers --pw|--plan|--npy|--npz|--safetensors|--index FOLDER|FILE\n");
    std::exit(2);
  }
  const std::string corpus = (*words)[2];
  if (!std::filesystem::is_directory(corpus)) return 0;
  const Files seeds = format->seeds();
  // A seed that is refused would leave the search in the reader's first lines.
  format->read(seeds.back());
  for (size_t k = 0; k < seeds.size(); ++k) {
    replace_file(fmt::format("{}/seed_{}", corpus, k), seeds[k]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    format->read({data, size});
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return 0;
  }
  return 0;
}

}  // namespace polywell::test
