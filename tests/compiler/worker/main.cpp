// One process's part in the tests of the disk cache and of saved plans.
//
//     cache_worker compile         prints where its plan came from, and runs it
//     cache_worker killed          is killed by the system partway through writing the plan
//     cache_worker disk_full       can write only part of the plan
//     cache_worker run PLAN        runs a saved plan, and prints which compilers are in the process

#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <string>

#include "polywell/polywell.h"

namespace pw = polywell;

namespace {

bool doubles(const pw::Plan& plan) {
  float values[] = {1, 2, 3, 4};
  const pw::Array x(pw::View(values, pw::f32, {4}), pw::Device::simulator());
  return plan({x})[0].to_vector<float>() == std::vector<float>{2, 4, 6, 8};
}

void print_compilers() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("libnvrtc") != line.npos || line.find("LLVM") != line.npos)
      std::puts(line.c_str());
  }
}

bool work(const std::string& mode, const char* path) {
  if (mode == "run") {
    const bool is_right = doubles(pw::Plan::load(path));
    print_compilers();
    return is_right;
  }
  if (mode != "compile") {
    const rlimit no_core{0, 0};
    const rlimit one_kilobyte{1024, 1024};
    setrlimit(RLIMIT_CORE, &no_core);
    setrlimit(RLIMIT_FSIZE, &one_kilobyte);
    std::signal(SIGXFSZ, mode == "killed" ? SIG_DFL : SIG_IGN);
  }
  const pw::Fusion twice([](const pw::Tensor& x) { return x * 2; });
  const pw::Plan plan = twice.compile({pw::spec(pw::f32, {4})}, pw::Target("sm_90"));
  std::puts(plan.provenance().source == pw::Provenance::Source::DiskCache ? "disk" : "miss");
  return doubles(plan);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return argc >= 2 && work(argv[1], argv[2]) ? 0 : 1;
  } catch (const pw::Error& error) {
    std::puts(error.what());
    return 1;
  }
}
