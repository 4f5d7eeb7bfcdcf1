#include "runtime/plan/dump.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "runtime/plan/executable.h"
#include "support/error.h"
#include "support/files.h"
#include "support/llvm_module.h"
#include "support/log.h"
#include "support/settings.h"

namespace polywell::runtime {
namespace {

std::string_view extension_of(std::string_view stage) {
  constexpr std::pair<std::string_view, std::string_view> kExtensions[] = {
      {"cuda", "cu"}, {"llvm", "ll"}, {"asm", "s"}};
  for (const auto& [name, extension] : kExtensions) {
    if (name == stage) return extension;
  }
  return stage;
}

bool run_into_file(std::string program, std::string argument, const std::string& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(),
                                   O_WRONLY | O_CREAT | O_TRUNC, 0666);
  char* words[] = {program.data(), argument.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words, environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 1;
  return failure == 0 && waitpid(child, &status, 0) == child && status == 0;
}

void disassemble(const std::string& cubin, const std::string& stem) {
  const char* home = std::getenv("CUDA_HOME");
  const std::string installed =
      fmt::format("{}/bin/nvdisasm", home != nullptr ? home : "/usr/local/cuda");
  const std::string input = (stem.starts_with('/') ? "" : "./") + stem + ".sass.cubin";
  replace_file(input, cubin);
  if (!run_into_file(file_exists(installed) ? installed : "nvdisasm", input, stem + ".sass")) {
    unlink((stem + ".sass").c_str());
    kCompileLog.warn("cannot dump sass: nvdisasm, from the CUDA toolkit, is missing or failed");
  }
  unlink(input.c_str());
}

std::string describe_launches(const Plan& plan, Arguments arguments) {
  std::string text;
  for (const LaunchInfo& launch : plan.launches(arguments)) {
    text += fmt::format(
        "{}: {} blocks of {} threads, cluster {}, {} bytes shared, {} registers, {} bytes "
        "spilled{}\n",
        launch.name, launch.blocks, launch.threads, launch.cluster, launch.shared_bytes,
        launch.registers, launch.spill_bytes, launch.cooperative ? ", cooperative" : "");
  }
  return text + fmt::format("workspace: {} bytes\n", plan.workspace_bytes(arguments));
}

void write_stages(const Plan& plan, Arguments arguments, const Settings& current) {
  make_directory(current.dump_dir);
  const auto stem_of = [&](std::string_view name) {
    return current.dump_dir + "/" + file_stem(name);
  };
  const auto write = [&](std::string_view name, std::string_view stage, std::string_view text) {
    if (text.empty() || !dumps(current, stage)) return;
    replace_file(fmt::format("{}.{}", stem_of(name), file_stem(extension_of(stage))), text);
  };
  const PlanData& data = plan.executable().data();
  // A plain NAME.pw might be the user's own file.
  if (dumps(current, "graph")) replace_file(stem_of(data.name) + ".traced.pw", data.graph_text);
  for (const Listing& listing : data.programs.front().report.listings) {
    write(data.name, listing.stage, listing.text);
  }
  for (const Program& program : data.programs) {
    for (const Kernel& kernel : program.kernels) {
      const std::string& name = kernel.info.name;
      for (const Listing& listing : kernel.listings) {
        write(name, listing.stage, listing.text);
        if (listing.stage == "llvm" && dumps(current, "asm")) {
          write(name, "asm", llvm_module().compile(listing.text, CodeForm::Assembly));
        }
      }
      if (data.target.sm == 0) continue;
      write(name, "ptx", kernel.ptx);
      write(name, "cubin", kernel.code);
      if (dumps(current, "sass") && !kernel.code.empty()) disassemble(kernel.code, stem_of(name));
    }
  }
  if (dumps(current, "launch")) write(data.name, "launch", describe_launches(plan, arguments));
}

}  // namespace

std::string file_stem(std::string_view name) {
  constexpr size_t kLongest = 200;
  std::string stem(name.empty() ? "_" : name.substr(0, kLongest));
  for (char& c : stem) {
    const bool is_plain =
        (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    if (!is_plain) c = '_';
  }
  return stem;
}

void dump(const Plan& plan, Arguments arguments) {
  const Settings current = settings();
  if (current.dump.empty()) return;
  try {
    write_stages(plan, arguments, current);
  } catch (const Error& error) {
    kCompileLog.warn("POLYWELL_DUMP: {}", error.what());
  }
}

}  // namespace polywell::runtime
