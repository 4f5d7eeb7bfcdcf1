// What the command reads and writes, and that it loses nothing.

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "polywell/error.h"
#include "support/file_batch.h"
#include "tests/tools/command.h"
#include "tools/interrupts.h"

namespace polywell::tools {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Files : public Command {
 protected:
  Files() {
    fs::copy("tests/tools/files", folder_, fs::copy_options::recursive);
    write("step.pw", "size N = 3\ninput p: f32[N, 2]\nupdate p = p + 10\ny = sum(p)\noutput y\n");
  }

  fs::path at(const std::string& name) const { return fs::path(folder_) / name; }

  /// Every file under a folder, with its contents.
  std::map<std::string, std::string> state_of(const std::string& folder) const {
    std::map<std::string, std::string> files;
    for (const fs::path& path : fs::recursive_directory_iterator(at(folder))) {
      files[path] = fs::is_directory(path) ? "" : read_file(path);
    }
    return files;
  }
};

TEST_F(Files, AnInputTakesAnyKeyOfAnyFile) {
  fs::copy_file(at("compressed.npz"), at("epoch=3:last"));
  for (const std::string source :
       {"mixed.safetensors:x", "epoch=3:last:x", "sharded/model.safetensors.index.json:wte.weight",
        "sharded:wte.weight", "x.npy", "/dev/stdin"}) {
    EXPECT_THAT(invoke("run step.pw --input p=" + source, "cat x.npy |").out,
                HasSubstr("y: f32[] = [21]"))
        << source;
  }
  EXPECT_THAT(output_of("run scale.pw --input epoch=3:last"), HasSubstr("[2, 4, 6, 8, ...]"));

  write("ids.pw", "input a: i32[2, 3]\ninput b: i64[2]\ny = sum(a) + b\noutput y\n");
  EXPECT_THAT(
      output_of("run ids.pw --input a=stored.npz:layers.0/kernel:0 --input b=stored.npz:u32"),
      HasSubstr("[16, 4294967310]"));
}

TEST_F(Files, AGraphMayComeThroughAPipe) {
  EXPECT_THAT(invoke("run /dev/stdin --input p=1", "cat step.pw |").out, HasSubstr("= [6]"));
}

TEST_F(Files, MistakesNameTheCauseAndTheWayOut) {
  const std::pair<const char*, const char*> cases[] = {
      {"--input p=mixed.safetensors", "Use --input p=mixed.safetensors:KEY"},
      {"--input sharded", "h.0.attn.c_attn.bias, "},
      {"--input p=absent.npz:x", "absent.npz: No such file"},
      {"--input p=sharded:wte.weigth", "did you mean 'wte.weight'"},
      {"--input p=mixed.safetensors:spectrum", "'C64' is not supported"},
      {"--input p=sharded:wte.weight --output sharded/model.safetensors.index.json", "is an index"},
  };
  const auto before = state_of("sharded");
  for (const auto& [flags, cause] : cases) {
    const Finished finished = invoke(std::string("run step.pw ") + flags);
    EXPECT_EQ(finished.status, 1) << flags;
    EXPECT_THAT(finished.err, HasSubstr(cause));
  }
  EXPECT_EQ(state_of("sharded"), before);
}

TEST_F(Files, ExampleValuesBesideFilesAreAnnounced) {
  EXPECT_THAT(invoke("run scale.pw --input x.npy").err, HasSubstr("not given: count, scale\n"));
  EXPECT_EQ(json_of("run scale.pw --input x.npy --input count=1")["example_inputs"],
            Parsed({"scale"}));
  EXPECT_THAT(invoke("run scale.pw --input count=1").err, Not(HasSubstr("example")));
}

TEST_F(Files, ATensorCostsNoMemoryForTheRestOfItsFile) {
  constexpr uint64_t kUnused = uint64_t{64} << 30;
  const std::string header =
      fmt::format(R"({{"big":{{"dtype":"U8","shape":[{0}],"data_offsets":[0,{0}]}},)"
                  R"("p":{{"dtype":"F32","shape":[2,2],"data_offsets":[{0},{1}]}}}})",
                  kUnused, kUnused + 16);
  write("sparse", encode_little_endian(header.size(), 8) + header);
  fs::resize_file(at("sparse"), 8 + header.size() + kUnused + 16);
  EXPECT_THAT(output_of("run step.pw --input sparse"), HasSubstr("[10, 10, 10, 10]"));
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  EXPECT_LT(uint64_t{1024} * children.ru_maxrss, kUnused / 16);
}

TEST_F(Files, AnUpdateReturnsToItsKeyAndTheRestOfTheFileStays) {
  fs::copy_file(at("mixed.safetensors"), at("blob"));
  for (const std::string file : {"mixed.safetensors", "compressed.npz", "blob"}) {
    std::vector<std::string> names = TensorFiles(at(file), list_npz).names();
    names.emplace_back("y");
    output_of(fmt::format("run step.pw --input p={0}:x --output ./{0}", file));
    EXPECT_EQ(TensorFiles(at(file), list_npz).names(), names);
    EXPECT_THAT(read(file, "x").values(), ElementsAre(11, 12, 13, 14, 15, 16));
    EXPECT_THAT(read(file, "u16").values(), ElementsAre(1, 65535));
  }
  EXPECT_THAT(read_file(at("mixed.safetensors")), HasSubstr(R"("note":"épreuve")"));

  const std::string shard = TensorFiles(at("sharded")).file_of("wte.weight");
  output_of("run step.pw --input p=sharded:wte.weight --output " + shard);
  EXPECT_EQ(read("sharded", "wte.weight").values()[0], 11);
  EXPECT_EQ(read("sharded", "wpe.weight").count(), 4);
}

TEST_F(Files, AnOutputNamedLikeAnInputDoesNotTakeItsKey) {
  write("twice.pw", "input p: f32[3, 2]\np = p * 2\noutput p\n");
  output_of("run twice.pw --input p=stored.npz:x --output stored.npz");
  EXPECT_EQ(read("stored.npz", "x").values()[0], 1);
  EXPECT_EQ(read("stored.npz", "p").values()[0], 2);
}

TEST_F(Files, ANpyFileTakesOneResult) {
  EXPECT_THAT(invoke("run step.pw --input p=x.npy --output y.npy").err,
              HasSubstr("not written: p"));
  EXPECT_THAT(decode_npy(read_file(at("y.npy"))).values(), ElementsAre(21));
  output_of("run step.pw --input p=x.npy --output x.npy");
  EXPECT_EQ(read("x.npy", "x").values()[0], 11);
  write("one.pw", "input p: f32[2] = 4\ny = sqrt(p)\noutput y\n");
  output_of("run one.pw --output root.npy");
  EXPECT_THAT(decode_npy(read_file(at("root.npy"))).values(), ElementsAre(2, 2));
}

TEST_F(Files, EveryWriterFollowsLinksAndKeepsModes) {
  std::vector<std::pair<std::string, std::string>> writers = {
      {"run step.pw --output a.safetensors", "a.safetensors"},
      {"run step.pw --output a.npz", "a.npz"},
      {"run step.pw --output y.npy", "y.npy"},
      {"run step.pw --output .", "p.npy"},
      {"compile step.pw --arch sm_90 -o a.plan", "a.plan"}};
  if (POLYWELL_LLVM) writers.emplace_back("bench step.pw --device cpu --plot a.svg", "a.svg");
  fs::create_directory(at("store"));
  for (const auto& [words, name] : writers) {
    // A chain of two, which dangles at first.
    fs::create_symlink("store/link_" + name, at(name));
    fs::create_symlink(name, at("store/link_" + name));
    const fs::path real = at("store/" + name);
    output_of(words);
    ASSERT_TRUE(fs::is_regular_file(real)) << words;
    fs::resize_file(real, 0);
    fs::permissions(real, fs::perms(0662));
    output_of(words);
    EXPECT_TRUE(fs::is_symlink(at(name))) << words;
    EXPECT_GT(fs::file_size(real), 0) << words;
    EXPECT_EQ(fs::status(real).permissions(), fs::perms(0662)) << words;
  }
}

TEST_F(Files, AFullDiskChangesNothing) {
  // The small result comes first, and fits.
  write("large.pw", "input a: f32[2]\ninput b: f32[8192]\nupdate a = a + 1\nupdate b = b + 1\n");
  fs::create_directory(at("out"));
  const std::string commands[] = {
      "run large.pw --output out/state", "run large.pw --output out/ck.safetensors",
      "run large.pw --output out/ck.npz", "run large.pw --output out/b.npy",
      "compile large.pw --arch sm_90 -o out/large.plan"};
  const auto expect_no_change = [&](const std::string& words) {
    const auto before = state_of("out");
    const Finished finished = invoke(words, "ulimit -f 4;");
    EXPECT_EQ(finished.status, 1) << words;
    EXPECT_THAT(finished.err, HasSubstr("File too large")) << words;
    EXPECT_EQ(state_of("out"), before) << words;
  };
  expect_no_change("run large.pw --output out/new/folders/");
  for (const std::string& words : commands) output_of(words);
  for (const std::string& words : commands) {
    expect_no_change(words + (words.starts_with("run") ? " --seed 1" : " --no-fuse"));
  }
}

TEST_F(Files, ARenameThatFailsUndoesThoseBeforeIt) {
  const auto before = state_of("sharded");
  {
    FileBatch batch;
    batch.add(at("sharded/model.safetensors.index.json"), "replaced");
    batch.add(at("sharded/" + std::string(255, 'n')), "new");
    batch.add(at("obstacle"), "blocked");
    fs::create_directory(at("obstacle"));
    EXPECT_THROW(batch.commit(), Error);
  }
  EXPECT_EQ(state_of("sharded"), before);
}

TEST(Interrupts, WaitUntilTheWritingIsOver) {
  static volatile sig_atomic_t count = 0;
  count = 0;
  const auto before = std::signal(SIGTERM, [](int) { count = count + 1; });
  {
    const InterruptsPutOff until_written;
    std::raise(SIGTERM);
    EXPECT_EQ(count, 0);
  }
  EXPECT_EQ(count, 1);
  std::signal(SIGTERM, before);
}

}  // namespace
}  // namespace polywell::tools
