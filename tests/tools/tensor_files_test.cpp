// The files in files/ are from NumPy, safetensors and transformers, through write_files.py.

#include "formats/tensor_files.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "formats/npy.h"
#include "polywell/checkpoint.h"
#include "polywell/error.h"
#include "support/files.h"
#include "tests/harness/harness.h"
#include "tools/execution.h"
#include "tools/npz.h"

namespace polywell::tools {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string kFiles = "tests/tools/files/";
const std::string kIndex = "/model.safetensors.index.json";

auto fails_with(const std::string& cause) { return ThrowsMessage<Error>(HasSubstr(cause)); }

TEST(TensorFiles, ReadsWhatOthersWroteUnderAnyName) {
  const std::string blob = test::scratch_folder() + "/blob";
  for (const char* file : {"stored.npz", "compressed.npz", "mixed.safetensors"}) {
    SCOPED_TRACE(file);
    replace_file(blob, read_file(kFiles + file));
    const TensorFiles tensors(blob, list_npz);
    EXPECT_THAT(tensors.read("x").values(), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_THAT(tensors.read("layers.0/kernel:0").values(), ElementsAre(0, 1, 2, 3, 4, 5));
    EXPECT_THAT(tensors.read("u16").values(), ElementsAre(1, 65535));
    EXPECT_THAT(tensors.read("u32").values(), ElementsAre(1, 4294967295));
    EXPECT_THAT(tensors.read("u64").values(), ElementsAre(1, 9007199254740992));
    EXPECT_THAT([&] { tensors.read("huge"); },
                fails_with("blob: tensor 'huge': the value 9223372036854775808 does not fit"));
    EXPECT_THAT([&] { tensors.read("layers.0.kernel:0"); },
                fails_with("did you mean 'layers.0/kernel:0'"));
  }
}

TEST(TensorFiles, ReadsAShardedCheckpointInHuggingFacesCache) {
  const fs::path root = test::scratch_folder();
  const fs::path snapshot = root / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_directories(root / "blobs");
  int count = 0;
  for (const fs::path& file : fs::directory_iterator(kFiles + "sharded")) {
    const std::string blob = "blobs/" + std::to_string(count++);
    fs::copy_file(file, root / blob);
    fs::create_symlink("../../" + blob, snapshot / file.filename());
  }
  for (const std::string& path : {snapshot.native(), snapshot.native() + kIndex}) {
    const TensorFiles tensors(path);
    EXPECT_THAT(tensors.read("wte.weight").values(), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_THAT(tensors.read("ln_f.weight").values(), ElementsAre(1, 1));
  }

  const TensorFiles partial(snapshot);
  fs::remove(partial.file_of("ln_f.weight"));
  EXPECT_EQ(partial.read("wte.weight").count(), 6);
  EXPECT_THAT([&] { partial.read("ln_f.weight"); }, fails_with("00002.safetensors: No such file"));
}

TEST(TensorFiles, AnIndexThatIsWrongIsNamed) {
  const std::string folder = test::scratch_folder();
  fs::copy_file(kFiles + "mixed.safetensors", folder + "/shard");
  replace_file(folder + kIndex,
               "\xEF\xBB\xBF\r\n"
               R"({"weight_map": {"x": "shard", "w": "shard",
                                                   "loop": "model.safetensors.index.json"}})");
  const TensorFiles tensors(folder);
  EXPECT_EQ(tensors.read("x").count(), 6);
  EXPECT_THAT([&] { tensors.read("w"); }, fails_with("shard lacks 'w', which " + folder + kIndex));
  EXPECT_THAT([&] { tensors.read("loop"); }, fails_with("where tensors should be"));
}

TEST(TensorFiles, AFolderHoldsTheTensorsOfItsFilesUnlessTwoShareAName) {
  const std::string folder = test::scratch_folder();
  fs::copy_file(kFiles + "mixed.safetensors", folder + "/model.safetensors");
  replace_file(folder + "/._model.safetensors", "Finder's");
  for (const char* name : {"/x.npy", "/y.npy"}) {
    replace_file(folder + name, encode_npy(HostTensor::zeros(f32, {7})));
  }
  const TensorFiles tensors(folder);
  EXPECT_EQ(tensors.read("y").count(), 7);
  EXPECT_EQ(tensors.read("u16").count(), 2);
  EXPECT_THAT([&] { tensors.read("x"); }, fails_with("x.npy hold 'x'"));
}

TEST(TensorFiles, OtherFilesAreRefusedAsWhatTheyAre) {
  const std::string path = test::scratch_folder() + "/model.safetensors";
  std::string from_torch = encode_npz({{"archive/data", HostTensor::zeros(f32, {})}});
  from_torch.replace(from_torch.rfind(".npy"), 4, ".pkl");
  const std::pair<std::string, const char*> cases[] = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<!DOCTYPE html>", "not a .npy, .npz or .safetensors file"},
      {"\x80\2}q", "pickled code"},
      {from_torch, "torch.save"},
      {read_file(kFiles + "mixed.safetensors", 600), "truncated"},
      {read_file(kFiles + "compressed.npz", 600), "truncated"},
  };
  for (const auto& each : cases) {
    replace_file(path, each.first);
    EXPECT_THAT([&] { TensorFiles(path, list_npz); }, fails_with(each.second));
  }
}

TEST(Checkpoint, ReadsShardsOntoADeviceAndLeavesNpzToTheCommand) {
  const std::string folder = "tests/tools/files/sharded";
  const Checkpoint checkpoint(folder);
  ASSERT_TRUE(checkpoint.contains("wte.weight"));
  const Array weight = checkpoint.read("wte.weight", Device::simulator());
  const HostTensor expected = TensorFiles(folder).read("wte.weight");
  EXPECT_EQ(weight.device(), Device::simulator());
  EXPECT_EQ(bytes_of(download(weight)), bytes_of(expected));
  EXPECT_THAT([&] { checkpoint.read("wte.weihgt"); }, fails_with("'wte.weight'"));
  EXPECT_THAT([] { Checkpoint{"tests/tools/files/stored.npz"}; }, fails_with("zip archive"));
}

}  // namespace
}  // namespace polywell::tools
