#include "tools/output_flag.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "formats/npy.h"
#include "formats/safetensors.h"
#include "support/error.h"
#include "support/file_batch.h"
#include "support/mapped_file.h"
#include "tools/npz.h"

namespace polywell::tools {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code unknown;
  return fs::equivalent(a, b, unknown);
}

/// Nothing for a folder.
std::optional<FileFormat> format_by_name(const std::string& path) {
  std::error_code unknown;
  if (fs::is_directory(path, unknown)) return std::nullopt;
  if (path.ends_with(".safetensors")) return FileFormat::Safetensors;
  if (path.ends_with(".npz")) return FileFormat::Npz;
  if (path.ends_with(".npy")) return FileFormat::Npy;
  return std::nullopt;
}

/// The key that a result was read from, if it was read from this file.
std::optional<std::string> key_in(const std::string& path, const std::string& name,
                                  const InputOrigins& origins) {
  const auto origin = origins.of_input.find(name);
  if (origin == origins.of_input.end() || !is_same_file(origin->second.file, path)) return {};
  return origin->second.key;
}

NamedTensors under_keys(const std::string& path, NamedTensors results,
                        const InputOrigins& origins) {
  NamedTensors keyed;
  for (auto& [name, tensor] : results) {
    const std::string key = key_in(path, name, origins).value_or(name);
    if (!keyed.emplace(key, std::move(tensor)).second) {
      fail("two results would both become '{}' in {}", key, path);
    }
  }
  return keyed;
}

/// The only result, the one that was read from the file, or the one that the file is named after.
const HostTensor& result_for(const std::string& path, const NamedTensors& results,
                             const InputOrigins& origins) {
  std::vector<std::string> names;
  std::string chosen =
      results.size() == 1 ? results.begin()->first : fs::path(path).stem().native();
  for (const auto& named : results) {
    names.push_back(named.first);
    if (key_in(path, named.first, origins)) chosen = named.first;
  }
  if (std::erase(names, chosen) == 0) {
    fail(
        "{} can hold one tensor, but the results are: {}. Name the file after one of them, or "
        "write a .safetensors or .npz file, or a folder",
        path, fmt::join(names, ", "));
  }
  if (!names.empty()) {
    fmt::print(stderr, "polywell: {} holds only {}; not written: {}\n", path, chosen,
               fmt::join(names, ", "));
  }
  return results.at(chosen);
}

void add_folder(FileBatch& batch, const std::string& path, const NamedTensors& results) {
  batch.add_folder(path);
  for (const auto& [name, tensor] : results) {
    if (name.find('/') != std::string::npos) fail("'{}' cannot be the name of a file", name);
    batch.add(fmt::format("{}/{}.npy", path, name), encode_npy(tensor));
  }
}

}  // namespace

void write_results(const std::string& path, NamedTensors results, const InputOrigins& origins) {
  std::optional<MappedFile> input;
  std::error_code unknown;
  if (fs::is_regular_file(path, unknown) &&
      std::ranges::any_of(origins.files, [&](auto& file) { return is_same_file(file, path); })) {
    input.emplace(path);
  }
  const std::string_view old = input ? input->bytes() : "";
  const std::optional<FileFormat> format = input ? format_of(old) : format_by_name(path);

  FileBatch batch;
  if (!format) {
    add_folder(batch, path, results);
  } else if (format == FileFormat::Npy) {
    batch.add(path, encode_npy(result_for(path, results, origins)));
  } else if (format == FileFormat::Npz) {
    batch.add(path, encode_npz(under_keys(path, std::move(results), origins), old));
  } else if (format == FileFormat::Safetensors) {
    const NamedTensors keyed = under_keys(path, std::move(results), origins);
    batch.add(path, [&](const Sink& sink) { encode_safetensors(keyed, old, sink); });
  } else {
    fail("{} is an index, and holds no tensors; write to one of its shards or to a new file", path);
  }
  batch.commit();
}

}  // namespace polywell::tools
