// Other people's machines: where their libraries lie, and what their chips can hold.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "ir/target.h"
#include "support/cuda_libraries.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/library.h"
#include "tests/harness/harness.h"

namespace polywell::test {
namespace {

class LibrarySearch : public testing::Test {
 protected:
  LibrarySearch() {
    set("PATH", root + "/absent:" + root + "/on_path/bin");
    set("HOME", root + "/home");
    set("PYTHONUSERBASE", "");
    set("PYTHONPATH", root + "/target");
  }

  ~LibrarySearch() override {
    for (const auto& [name, value] : before_) {
      if (value.empty()) unsetenv(name.c_str());
      if (!value.empty()) setenv(name.c_str(), value.c_str(), 1);
    }
  }

  void set(const char* name, const std::string& value) {
    before_.try_emplace(name, variable(name));
    setenv(name, value.c_str(), 1);
  }

  std::string touch(const std::string& file) const {
    make_directory(folder_of(root + file));
    replace_file(root + file, "");
    return root + file;
  }

  void link(const std::string& file, const std::string& to) const {
    make_directory(folder_of(root + file));
    std::filesystem::create_symlink(to, root + file);
  }

  static std::string found(int newest) {
    std::string taken;
    search({"sample", "cuda_sample"}, newest, [&](const std::string& file) {
      if (file_exists(file)) taken = file;
      return !taken.empty();
    });
    return taken;
  }

  const std::string root = std::filesystem::canonical(scratch_folder());

 private:
  std::map<std::string, std::string> before_;
};

TEST_F(LibrarySearch, FindsTheWheelsOfEveryPython) {
  link("/on_path/bin/python3.12", "../../venv/bin/python");
  link("/venv/bin/python", touch("/base/bin/python3"));
  for (const std::string packages :
       {"/on_path/lib/python3.12/site-packages", "/on_path/local/lib/python3.12/dist-packages",
        "/on_path/lib/python3/dist-packages", "/venv/lib64/python3.13t/site-packages",
        "/base/lib/python3.10/site-packages", "/home/.local/lib/python3.11/site-packages",
        "/target"}) {
    const std::string older = touch(packages + "/nvidia/cuda_sample/lib/libsample.so.12");
    EXPECT_EQ(found(13), older);
    const std::string newer = touch(packages + "/nvidia/cu13/lib/libsample.so.13");
    EXPECT_EQ(found(13), newer);
    EXPECT_EQ(found(12), older);
    std::filesystem::remove_all(root + packages + "/nvidia");
  }
  EXPECT_EQ(found(13), "");
}

TEST_F(LibrarySearch, FindsCondaPackagesAndLooksBehindShims) {
  set("PATH", root + "/conda/bin:" + root + "/pyenv/shims");
  touch("/pyenv/shims/python");
  const std::string wheel =
      touch("/pyenv/versions/3.12.1/lib/python3.12/site-packages/nvidia/cu13/lib/libsample.so.13");
  const std::string package = touch("/conda/lib/libsample.so.13");
  EXPECT_EQ(found(13), wheel);
  touch("/conda/bin/python");
  EXPECT_EQ(found(13), package);
}

TEST_F(LibrarySearch, PassesOverAToolkitThatIsTooNewForTheDriver) {
  set("CUDA_HOME", root + "/toolkit");
  const std::string newer = touch("/toolkit/lib64/libsample.so.13");
  const std::string older = touch("/target/nvidia/cuda_sample/lib/libsample.so.12");
  EXPECT_EQ(found(13), newer);
  EXPECT_EQ(found(12), older);
}

TEST(Chips, HaveTheLimitsThatNvidiaGives) {
  struct Limits {
    int sm, threads, shared_kb;
    bool is_simulated = true;
  };
  for (const auto [sm, threads, shared_kb, is_simulated] : {Limits{75, 1024, 64},
                                                            {80, 2048, 164},
                                                            {86, 1536, 100},
                                                            {87, 1536, 164},
                                                            {88, 1536, 100, false},
                                                            {89, 1536, 100},
                                                            {90, 2048, 228},
                                                            {100, 2048, 228},
                                                            {103, 2048, 228, false},
                                                            {107, 1024, 228, false},
                                                            {110, 1536, 228},
                                                            {120, 1536, 100},
                                                            {121, 1536, 100}}) {
    SCOPED_TRACE(sm);
    const ir::Target assumed = ir::cuda_target(sm);
    EXPECT_EQ(assumed.threads_per_sm, threads);
    EXPECT_EQ(assumed.shared_per_sm, shared_kb * 1024);
    if (!is_simulated) continue;
    const Target simulated = Device::simulator("sm_" + std::to_string(sm)).target();
    EXPECT_EQ(simulated.processors, assumed.processors);
    EXPECT_EQ(simulated.threads_per_sm, threads);
    EXPECT_EQ(simulated.shared_per_sm, assumed.shared_per_sm);
    EXPECT_EQ(simulated.shared_per_block, assumed.shared_per_block);
    EXPECT_EQ(simulated.clusters, assumed.max_cluster > 1);
  }
}

TEST(Chips, ThoseWithFewSmsRunACooperativeKernel) {
  for (const char* arch : {"sm_87", "sm_110", "sm_121"}) {
    check_workload("layer_norm_backward", {.sizes = {{"N", 96}, {"H", 256}}, .arch = arch});
  }
}

}  // namespace
}  // namespace polywell::test
