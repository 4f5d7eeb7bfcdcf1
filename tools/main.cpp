// Reads the command line of `polywell`, and turns what a command returns into output and a status.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>

#include "polywell/error.h"
#include "support/comma_list.h"
#include "tools/commands.h"

namespace polywell::tools {
namespace {

enum ExitStatus : int { kSuccess, kFailure, kBadUsage };

/// Reads NAME=N,N,...
std::pair<std::string, std::vector<int64_t>> parse_sizes(const std::string& text, bool many) {
  const size_t split = text.find('=');
  bool valid = split != std::string::npos && split > 0;
  std::vector<int64_t> values;
  for (const std::string_view item : split_list(std::string_view(text).substr(split + 1))) {
    const auto parsed = std::from_chars(item.begin(), item.end(), values.emplace_back());
    valid = valid && parsed.ec == std::errc() && parsed.ptr == item.end() && values.back() >= 0;
  }
  if (!valid || values.empty() || (!many && values.size() > 1)) {
    throw CLI::ValidationError(
        fmt::format("expected {}, but got '{}'", many ? "NAME=N,N,..." : "NAME=N", text));
  }
  return {text.substr(0, split), values};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "polywell " + std::string(version()));
    app_.require_subcommand(1);
    add_run();
    add_compile();
    add_explain();
    add_bench();
    add_command("ops", "List the ops", [] { return OpsReport{list_ops()}; });
    add_cache();
    add_command("doctor", "Say what was found on this machine, and what is missing", doctor);
  }

  int main(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      if (!app_.remaining().empty() && app_.get_subcommands().empty()) {
        app_.exit(CLI::ExtrasError(app_.remaining()));
        return kBadUsage;
      }
      return app_.exit(error) == 0 ? kSuccess : kBadUsage;
    }
    const Report report = command_();
    const std::string output = json_  ? to_json(report)
                               : dot_ ? std::get<ExplainReport>(report).explanation.dot
                                      : to_text(report);
    if (!(std::cout << output << std::flush)) throw Error("cannot write to standard output");
    if (const std::string failure = failure_in(report); !failure.empty()) throw Error(failure);
    return kSuccess;
  }

 private:
  CLI::App& add_command(const char* name, const char* purpose, std::function<Report()> command) {
    CLI::App& app = *app_.add_subcommand(name, purpose);
    app.add_flag("--json", json_, "Print one JSON object");
    app.callback([this, command = std::move(command)] { command_ = command; });
    return app;
  }

  static CLI::Option* add_repeatable(CLI::App& app, const char* flag, const char* form,
                                     const char* purpose,
                                     const std::function<void(const std::string&)>& take) {
    return app.add_option(flag)
        ->description(purpose)
        ->type_name(form)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->each(take);
  }

  void add_graph_flags(CLI::App& app) {
    app.add_option("--arch", graph_.arch, "The GPU to compile for or simulate, such as sm_90");
    add_repeatable(app, "--size", "NAME=N", "Set one of the graph's sizes", [&](const auto& text) {
      const auto [name, values] = parse_sizes(text, false);
      graph_.sizes[name] = values[0];
    });
    add_compiler_flags(app);
  }

  void add_compiler_flags(CLI::App& app) {
    const auto is_device = [](const std::string& name) -> std::string {
      const bool known = name == "auto" || name == "sim" || name == "cpu" || name == "cuda" ||
                         name.starts_with("cuda:");
      return known ? "" : "expected auto, cuda, cuda:N, sim or cpu, but got '" + name + "'";
    };
    app.add_option("--device", graph_.device, "auto (a GPU, else the simulator), cuda, sim or cpu")
        ->check(is_device);
    app.add_flag_callback(
        "--no-fuse", [&] { graph_.options.fuse = false; }, "Give each op its own kernel");
    app.add_option_function<uint64_t>(
        "--schedule-seed", [&](uint64_t seed) { graph_.options.schedule_seed = seed; },
        "Draw legal schedules and cuts by this seed, in place of the usual choice");
    app.add_option("--schedule-variant", graph_.options.schedule_variant,
                   "Take one of the schedules that --tune tries")
        ->check(CLI::Range(0, kScheduleVariants - 1));
    app.add_flag("--fast-math", graph_.options.fast_math, "Give up eager PyTorch's bits for speed");
    app.add_flag("--batch-invariant", graph_.options.batch_invariant,
                 "Keep a row's bits the same for any number of rows");
    add_product_flags(app);
    app.add_flag("--line-info", graph_.options.line_info, "Let Nsight show the generated source");
  }

  void add_product_flags(CLI::App& app) {
    static const std::map<std::string, Products> kWays = {{"fastest", Products::Fastest},
                                                          {"generated", Products::Generated},
                                                          {"library", Products::Library}};
    app.add_option_function<std::string>(
           "--products", [&](const std::string& way) { graph_.options.products = kWays.at(way); },
           "Who computes matrix products")
        ->check(CLI::IsMember(kWays));
    app.add_flag("--tf32", graph_.options.tf32,
                 "Let a GPU round the f32 factors of products to tf32");
  }

  void add_run() {
    CLI::App& app = add_command("run", "Compile and execute a graph, or execute a saved plan",
                                [&] { return run(path_, graph_, run_); });
    app.add_option("FILE", path_, "A .pw file or a plan")->required();
    add_repeatable(app, "--input", "NAME=FILE[:KEY]|NAME=NUMBER|FILE",
                   "An input; the others get example values",
                   [&](const auto& text) { run_.inputs.push_back(text); });
    app.add_option("--output", run_.output,
                   "A .safetensors, .npz or .npy file, or a folder for NAME.npy files");
    auto* check = app.add_flag("--check", run_.check, "Compare with the reference evaluator");
    app.add_option_function<double>(
           "--tolerance", [&](double error) { run_.tolerance = error; },
           "The relative error that --check allows, in place of the dtype's")
        ->check(CLI::Range(0.0, 1.0))
        ->needs(check);
    app.add_option("--seed", run_.seed, "For example inputs and random ops");
    add_graph_flags(app);
  }

  void add_compile() {
    CLI::App& app = add_command("compile", "Compile a graph ahead of time; needs no GPU",
                                [&] { return compile(path_, graph_, compile_); });
    app.add_option("FILE", path_, "A .pw file")->required();
    app.add_option("-o,--output", compile_.output, "The plan or bundle to write")->required();
    add_repeatable(app, "--arch", "NAME,...", "Compile for each of these, such as sm_90 or cpu",
                   [&](const std::string& text) {
                     for (const std::string_view name : split_list(text))
                       compile_.architectures.emplace_back(name);
                   });
    add_repeatable(app, "--size", "NAME=N,...", "Compile at each of these values of a size",
                   [&](const auto& text) {
                     const auto [name, values] = parse_sizes(text, true);
                     std::ranges::copy(values, std::back_inserter(compile_.sizes[name]));
                   });
    add_compiler_flags(app);
  }

  void add_explain() {
    CLI::App& app = add_command("explain", "Show a graph's kernels, cuts, schedules and bytes",
                                [&] { return explain(path_, graph_); });
    app.add_option("FILE", path_, "A .pw file or a plan")->required();
    app.add_flag("--dot", dot_, "Print a drawing for Graphviz")->excludes("--json");
    add_graph_flags(app);
  }

  void add_bench() {
    CLI::App& app = add_command("bench", "Time graphs on a GPU or CPU, or count on the simulator",
                                [&] { return bench(paths_, graph_, bench_); });
    app.add_option("PATHS", paths_, ".pw files, plans, or folders of .pw files")->required();
    add_repeatable(app, "--sweep", "NAME=N,N,...", "Measure at each of these sizes",
                   [&](const auto& text) {
                     const auto [name, values] = parse_sizes(text, true);
                     bench_.sweeps[name] = values;
                   });
    app.add_option("--repeats", bench_.repeats, "How often to time each")
        ->check(CLI::Range(1, 1'000'000));
    app.add_flag("--unfused", bench_.unfused, "Also measure with a kernel for each op");
    app.add_option("--plot", bench_.plot, "Write a bar chart to this .svg file");
    add_graph_flags(app);
    app.add_flag("--tune", bench_.tune, "Time a few schedules, and keep the best in the cache")
        ->excludes("--schedule-seed", "--schedule-variant");
  }

  void add_cache() {
    CLI::App& app = add_command("cache", "Show or clear the disk cache", [&] {
      if (cache_action_ == "clear") clear_cache();
      return cache_status();
    });
    app.add_option("ACTION", cache_action_, "What to do")->check(CLI::IsMember({"show", "clear"}));
  }

  CLI::App app_{"Polywell compiles graphs of tensor operations into fused kernels.", "polywell"};
  std::function<Report()> command_;
  bool json_ = false;
  bool dot_ = false;
  std::string path_;
  std::vector<std::string> paths_;
  CompileFlags compile_;
  std::string cache_action_;
  GraphFlags graph_;
  RunFlags run_;
  BenchFlags bench_;
};

}  // namespace
}  // namespace polywell::tools

int main(int count, char** words) {
  // A limit on the size of files is then an error like a full disk, which leaves no partial file.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return polywell::tools::CommandLine().main(count, words);
  } catch (const std::bad_alloc&) {
    fmt::print(stderr, "polywell: out of memory\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "polywell: {}\n", error.what());
  }
  return polywell::tools::kFailure;
}
