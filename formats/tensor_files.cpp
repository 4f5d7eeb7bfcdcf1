#include "formats/tensor_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include <mutex>
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "frontend/suggestion.h"
#include "support/error.h"
#include "support/mapped_file.h"

namespace polywell::formats {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// Starts the message of any Error with the place.
template <class Work>
auto at_place(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    fail("{}: {}", place, error.what());
  }
}

std::vector<std::string> files_ending(const std::string& folder, std::string_view ending) {
  std::error_code error;
  const fs::directory_iterator listing(folder, error);
  if (error) fail("cannot read {}: {}", folder, error.message());
  std::set<std::string> files;
  for (const fs::directory_entry& entry : listing) {
    // macOS leaves a hidden ._NAME beside each file that it copies.
    const std::string name = entry.path().filename();
    if (name.ends_with(ending) && !name.starts_with('.')) files.insert(entry.path());
  }
  return {files.begin(), files.end()};
}

}  // namespace

FileFormat format_of(std::string_view bytes) {
  if (bytes.starts_with(kNpyMagic)) return FileFormat::Npy;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) return FileFormat::Npz;
  // It has no mark, but starts with a 64-bit length that is far below 2^32.
  if (bytes.size() >= 8 && bytes.substr(4, 4) == "\0\0\0\0"sv) return FileFormat::Safetensors;
  const size_t start =
      bytes.find_first_not_of(" \t\r\n", bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  if (start != bytes.npos && bytes[start] == '{') return FileFormat::ShardIndex;

  constexpr std::pair<std::string_view, std::string_view> kStrangers[] = {
      {"version https://git-lfs", "this only points to the data; fetch that with `git lfs pull`"},
      {"\xFF\xFE", "this is text in UTF-16; save an index as UTF-8"},
      {"\xFE\xFF", "this is text in UTF-16; save an index as UTF-8"},
      {"\x1F\x8B", "this is compressed with gzip; unpack it first"},
      {"\x80", "this holds pickled code, and is refused; save it as .safetensors"}};
  for (const auto& [mark, message] : kStrangers) {
    if (bytes.starts_with(mark)) fail("{}", message);
  }
  if (bytes.empty()) fail("the file is empty");
  fail("this is not a .npy, .npz or .safetensors file, nor the index of a checkpoint");
}

TensorFiles::TensorFiles(std::string path, ListNpz list_npz)
    : path_(std::move(path)), list_npz_(list_npz) {
  std::error_code unknown;
  if (!fs::is_directory(path_, unknown)) {
    add_file(path_, /*may_be_index=*/true);
    return;
  }
  const std::vector<std::string> indexes = files_ending(path_, ".safetensors.index.json");
  if (indexes.size() > 1) fail("{} holds several checkpoints; name one of their indexes", path_);
  if (indexes.size() == 1) {
    add_file(indexes[0], /*may_be_index=*/true);
    return;
  }
  for (const std::string_view ending : {".safetensors", ".npy"}) {
    for (const std::string& file : files_ending(path_, ending)) add_file(file, false);
  }
}

void TensorFiles::add_file(const std::string& path, bool may_be_index) {
  files_.insert(path);
  for (const auto& named : list_file(path, may_be_index, list_npz_)) {
    files_.insert(named.second.file);
    const auto [place, is_first] = entries_.insert(named);
    if (is_first) continue;
    place->second.read = [path, name = named.first, first = place->second.file]() -> HostTensor {
      fail("both {} and {} hold '{}'; name one of them", first, path, name);
    };
  }
}

TensorFiles::Entries TensorFiles::list_file(const std::string& path, bool may_be_index,
                                            ListNpz list_npz) {
  const auto file = std::make_shared<const MappedFile>(path);
  const std::string_view bytes = file->bytes();
  return at_place(path, [&] {
    Entries entries;
    const FileFormat format = format_of(bytes);
    if (format == FileFormat::ShardIndex) {
      if (!may_be_index) fail("this is JSON, where tensors should be");
      return list_shards(path, bytes, list_npz);
    }
    if (format == FileFormat::Npy) {
      const auto decode = [file] { return decode_npy(file->bytes()); };
      entries[fs::path(path).stem()] = {path, [=] { return at_place(path, decode); }};
      return entries;
    }
    if (format == FileFormat::Npz && list_npz == nullptr) {
      fail("this is a zip archive, as from torch.save or numpy.savez; save it as .safetensors");
    }
    for (auto& named : format == FileFormat::Npz ? list_npz(bytes) : list_safetensors(bytes)) {
      const std::string place = fmt::format("{}: tensor '{}'", path, named.first);
      entries[named.first] = {path, [file, place, decode = std::move(named.second)] {
                                return at_place(place, decode);
                              }};
    }
    return entries;
  });
}

/// A shard is opened on first use, so only those that are needed have to be there.
TensorFiles::Entries TensorFiles::list_shards(const std::string& path, std::string_view index,
                                              ListNpz list_npz) {
  struct Opened {
    std::mutex mutex;
    std::map<std::string, Entries> shards;
  };
  const auto opened = std::make_shared<Opened>();
  Entries entries;
  for (const auto& named : decode_shard_index(index)) {
    // Beside the index as it was named: in Hugging Face's cache, links lead to files without names.
    const std::string shard = fs::path(path).parent_path() / named.second;
    const auto read = [opened, shard, path, list_npz, name = named.first] {
      std::unique_lock lock(opened->mutex);
      auto& shards = opened->shards;
      if (!shards.contains(shard)) shards.emplace(shard, list_file(shard, false, list_npz));
      const Entries& held = shards.at(shard);
      lock.unlock();
      if (!held.contains(name)) fail("{} lacks '{}', which {} says is there", shard, name, path);
      return held.at(name).read();
    };
    entries[named.first] = {shard, read};
  }
  return entries;
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> names;
  for (const auto& named : entries_) names.push_back(named.first);
  return names;
}

HostTensor TensorFiles::read(const std::string& name) const { return entry(name).read(); }

const TensorFiles::Entry& TensorFiles::entry(const std::string& name) const {
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  const std::vector<std::string> known = names();
  const std::string near = frontend::suggestion(name, {known.begin(), known.end()});
  fail("{} has no tensor named '{}'{}", path_, name, near.empty() ? "; " + summary() : near);
}

std::string TensorFiles::summary() const {
  constexpr size_t kMostShown = 5;
  const std::vector<std::string> known = names();
  if (known.empty()) return "it holds none";
  const size_t shown = std::min(known.size(), kMostShown);
  return fmt::format("it holds {}{}", fmt::join(std::span(known).first(shown), ", "),
                     shown < known.size() ? fmt::format(" and {} more", known.size() - shown) : "");
}

}  // namespace polywell::formats
