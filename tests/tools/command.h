#pragma once

// Runs the real `polywell` program in a folder of its own.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "formats/npy.h"
#include "formats/tensor_files.h"
#include "support/files.h"
#include "tests/harness/harness.h"
#include "tests/harness/paths.h"
#include "tools/npz.h"

namespace polywell::tools {

using Parsed = nlohmann::json;

inline constexpr const char* kScaleGraph = R"(
size N = 8
input x: bf16[N, 2]
input count: i32[]
input scale: float = 2.0
y = x * scale
update count = count + 1
output y
)";

class Command : public testing::Test {
 protected:
  struct Finished {
    int status;
    std::string out;
    std::string err;
  };

  Command() {
    write("scale.pw", kScaleGraph);
    write("x.npy", encode_npy(HostTensor::of(f64, {3, 2}, std::vector{1., 2., 3., 4., 5., 6.})));
  }

  void write(const std::string& name, const std::string& text) const {
    replace_file(folder_ + "/" + name, text);
  }

  HostTensor read(const std::string& file, const std::string& name) const {
    return TensorFiles(folder_ + "/" + file, list_npz).read(name);
  }

  /// `before` is for the shell: variables, or commands that end in a semicolon.
  Finished invoke(const std::string& words, const std::string& before = "") const {
    const std::string line = "cd '" + folder_ + "' && " + before +
                             " POLYWELL_CACHE=on POLYWELL_CACHE_DIR=cache '" +
                             test::built_file("bin/polywell") + "' " + words + " >stdout 2>stderr";
    const int status = std::system(line.c_str());
    return {WEXITSTATUS(status), read_file(folder_ + "/stdout"), read_file(folder_ + "/stderr")};
  }

  std::string output_of(const std::string& words) const {
    const Finished finished = invoke(words);
    EXPECT_EQ(finished.status, 0) << words << "\n" << finished.err;
    return finished.out;
  }

  Parsed json_of(const std::string& words) const {
    return Parsed::parse(output_of(words + " --json"));
  }

  std::string folder_ = test::scratch_folder();
};

}  // namespace polywell::tools
