#include <fmt/format.h>

#include <algorithm>

#include "tools/formats.h"
#include "tools/reports.h"

namespace polywell::tools {
namespace {

using Cells = std::vector<std::string>;

/// The first `text_columns` are aligned to the left, and the rest, being numbers, to the right.
std::string table(const std::vector<Cells>& rows, size_t text_columns) {
  std::vector<size_t> widths(rows.at(0).size());
  for (const Cells& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], row[k].size());
  }
  std::string text;
  for (const Cells& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) {
      const std::string gap(widths[k] - row[k].size(), ' ');
      text += (k < text_columns ? row[k] + gap : gap + row[k]) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string bytes_text(uint64_t count) {
  const auto bytes = static_cast<double>(count);
  if (bytes < 1e4) return fmt::format("{} B", count);
  return bytes < 1e6 ? fmt::format("{:.1f} KB", bytes / 1e3)
                     : fmt::format("{:.1f} MB", bytes / 1e6);
}

std::string ratio_text(uint64_t bytes, int64_t floor) {
  return floor == 0 ? "-" : fmt::format("{:.2f}", double(bytes) / double(floor));
}

std::string against_floor(uint64_t bytes, int64_t floor) {
  if (floor == 0) return bytes_text(bytes);
  return fmt::format("{}, {} times the floor of {}", bytes_text(bytes), ratio_text(bytes, floor),
                     bytes_text(floor));
}

std::string indented(std::string text, size_t by) {
  text.erase(text.find_last_not_of('\n') + 1);
  for (size_t at = 0; (at = text.find('\n', at)) != std::string::npos;) text.insert(++at, by, ' ');
  return text;
}

std::string provenance_text(const Provenance& provenance) {
  const char* const kHow[] = {"compiled", "read from the disk cache", "loaded"};
  return fmt::format("{} in {:.0f} ms", kHow[static_cast<int>(provenance.source)],
                     provenance.milliseconds);
}

std::string launch_table(const std::vector<LaunchInfo>& launches, bool on_gpu) {
  if (launches.empty()) return "No kernel is needed.\n";
  std::vector<Cells> rows = {
      {"kernel", "scheduler", "blocks", "threads", "registers", "spills", "shared"}};
  for (const LaunchInfo& launch : launches) {
    rows.push_back({launch.name, launch.scheduler, fmt::to_string(launch.blocks),
                    fmt::to_string(launch.threads), fmt::to_string(launch.registers),
                    bytes_text(launch.spill_bytes), bytes_text(launch.shared_bytes)});
  }
  if (!on_gpu) {
    for (Cells& row : rows) row.resize(3);
  }
  return table(rows, 2);
}

std::string text_of(const RunReport& report) {
  std::string text = fmt::format(
      "Ran on {}; {}.\n\n{}\n", report.device.description(), provenance_text(report.provenance),
      launch_table(report.explanation.launches, report.device.kind != Device::Kind::Cpu));
  if (const auto& counters = report.counters) {
    text += table(
        {{"memory touched",
          against_floor(counters->footprint_bytes, report.explanation.floor_bytes)},
         {"reads of the largest input", fmt::format("{:.2f}", counters->largest_input_reads)},
         {"bytes in 16-byte accesses", fmt::format("{:.0f}%", 100 * counters->vector_byte_share)},
         {"bank conflicts", fmt::to_string(counters->bank_conflicts)},
         {"warp instructions", fmt::to_string(counters->warp_instructions)}},
        2);
    text += '\n';
  }
  for (const RunReport::Result& result : report.results) {
    int64_t elements = 1;
    for (const int64_t size : result.sizes) elements *= size;
    const std::string values = is_floating(result.dtype)
                                   ? fmt::format("{:.5g}", fmt::join(result.first_values, ", "))
                                   : fmt::format("{}", fmt::join(result.first_values, ", "));
    text += fmt::format("{}: {} = [{}{}]\n", result.name, type_text(result.dtype, result.sizes),
                        values, elements > std::ssize(result.first_values) ? ", ..." : "");
    if (!result.check) continue;
    text += result.check->passed() ? fmt::format("  matches the reference; largest error {:.2g}\n",
                                                 result.check->max_error)
                                   : fmt::format("  DIFFERS: {}\n", result.check->problem);
  }
  return text;
}

std::string text_of(const CompileReport& report) {
  const auto details = [](const CompileReport::Compiled& plan) {
    return fmt::format("{}.\n\n{}", provenance_text(plan.provenance),
                       launch_table(plan.explanation.launches, plan.target != "cpu"));
  };
  if (const auto& only = report.plans.front(); report.plans.size() == 1) {
    return fmt::format("Wrote {} for {}; {}", report.path, only.target, details(only));
  }
  std::string text =
      fmt::format("Wrote {}, a bundle of {} plans.\n", report.path, report.plans.size());
  for (const CompileReport::Compiled& plan : report.plans) {
    text += "\nFor " + plan.target;
    for (const auto& [name, value] : plan.sizes) text += fmt::format(" {}={}", name, value);
    text += "; " + details(plan);
  }
  return text;
}

std::string predictions_text(const std::vector<LaunchInfo>& launches) {
  const std::optional<double> total = predicted_microseconds(launches);
  if (!total) return "";
  std::string text =
      fmt::format("\nPredicted by the time model, not measured: {:.1f} us\n", *total);
  for (const LaunchInfo& launch : launches) {
    const auto& [microseconds, bound, runners_up, counts] = *launch.prediction;
    text += fmt::format("  {}: {:.1f} us, bound by {}\n", launch.name, microseconds, bound);
    for (const Prediction::RunnerUp& other : runners_up) {
      text += fmt::format("    or {:.1f} us as {}\n", other.microseconds, other.schedule);
    }
  }
  return text;
}

std::string text_of(const ExplainReport& report) {
  const Explanation& explanation = report.explanation;
  std::string text = fmt::format("{} for {}\n\n{}", report.name, report.target,
                                 launch_table(explanation.launches, report.target != "cpu"));
  int64_t bytes = 0;
  for (const Explanation::Group& group : explanation.groups) {
    text += fmt::format("\n{}\n  reads     {}\n  writes    {}\n  ops       {}\n  moves     {}\n",
                        group.step, fmt::join(group.reads, ", "), fmt::join(group.writes, ", "),
                        fmt::join(group.ops, ", "), bytes_text(group.bytes));
    if (!group.schedule.empty()) text += "  schedule  " + indented(group.schedule, 12) + "\n";
    bytes += group.bytes;
  }
  text += predictions_text(explanation.launches);
  if (!explanation.products.empty()) text += "\nMatrix products\n";
  for (const auto& [name, is_generated, reason] : explanation.products) {
    text += fmt::format("  {}: {}; {}\n", name, is_generated ? "generated" : "library", reason);
  }
  if (!explanation.cuts.empty()) text += "\nValues that pass through memory\n";
  for (const auto& [value, reason] : explanation.cuts) text += "  " + value + ": " + reason + "\n";
  if (!explanation.guards.empty()) text += "\nThe plan holds while\n";
  for (const std::string& guard : explanation.guards) text += "  " + guard + "\n";
  return text + fmt::format("\nMoves {}. Workspace: {}.\n",
                            against_floor(bytes, explanation.floor_bytes),
                            bytes_text(explanation.workspace_bytes));
}

/// Pairs of a heading and a value.
std::vector<std::pair<std::string, std::string>> bench_columns(const BenchReport::Row& row) {
  std::vector<std::pair<std::string, std::string>> columns = {
      {"graph", row.label()},
      {"floor", bytes_text(row.floor_bytes)},
      {"launches", fmt::to_string(row.fused.launches.size())}};
  const auto add = [&](const char* heading, std::string value) {
    columns.emplace_back(heading, std::move(value));
  };
  if (const auto& timing = row.fused.timing) {
    add("ms", fmt::format("{:.4f}", timing->median_ms));
    add("spread", fmt::format("{:.0f}%", 100 * timing->spread));
    add("GB/s", fmt::format("{:.1f}", row.gigabytes_per_second(*timing)));
    add("copy GB/s", fmt::format("{:.1f}", row.gigabytes_per_second(*row.copy)));
    add("of copy", fmt::format("{:.0f}%", 100 * row.copy->median_ms / timing->median_ms));
    if (row.unfused) add("unfused ms", fmt::format("{:.4f}", row.unfused->timing->median_ms));
    if (row.tuned_variant) add("variant", fmt::to_string(*row.tuned_variant));
  } else {
    const Counters& counters = *row.fused.counters;
    add("touched/floor", ratio_text(counters.footprint_bytes, row.floor_bytes));
    add("input reads", fmt::format("{:.2f}", counters.largest_input_reads));
    add("16-byte", fmt::format("{:.0f}%", 100 * counters.vector_byte_share));
    add("conflicts", fmt::to_string(counters.bank_conflicts));
    add("warp instructions", fmt::to_string(counters.warp_instructions));
    const std::optional<double> predicted = predicted_microseconds(row.fused.launches);
    add("predicted us", predicted ? fmt::format("{:.1f}", *predicted) : "-");
    if (row.unfused) {
      add("unfused/floor", ratio_text(row.unfused->counters->footprint_bytes, row.floor_bytes));
    }
  }
  if (row.unfused) add("unfused launches", fmt::to_string(row.unfused->launches.size()));
  return columns;
}

std::string text_of(const BenchReport& report) {
  std::vector<Cells> rows(1);
  for (const BenchReport::Row& row : report.rows) {
    rows.emplace_back();
    for (const auto& [heading, value] : bench_columns(row)) {
      if (rows.size() == 2) rows[0].push_back(heading);
      rows.back().push_back(value);
    }
  }
  return fmt::format("{} on {}\n\n{}",
                     report.device.kind == Device::Kind::Simulator ? "Counters" : "Median times",
                     report.device.description(), table(rows, 1));
}

std::string text_of(const OpsReport& report) {
  std::string text;
  std::string category;
  for (const OpDescription& op : report.ops) {
    if (op.category != category) text += (text.empty() ? "" : "\n") + op.category + "\n";
    category = op.category;
    text += "  " + op.signature;
    if (!op.aliases.empty()) text += fmt::format("  (also {})", fmt::join(op.aliases, ", "));
    text += '\n';
  }
  return text;
}

std::string text_of(const CacheStatus& status) {
  return table({{"folder", status.directory},
                {"plans", fmt::to_string(status.plans)},
                {"size", bytes_text(status.bytes) + " of " + bytes_text(status.limit_bytes)}},
               2);
}

std::string text_of(const DoctorReport& report) {
  std::vector<Cells> rows;
  for (const auto& [subject, works, detail] : report.findings) {
    rows.push_back({subject, works ? "ok" : "unusable", detail});
  }
  return table(rows, 3);
}

}  // namespace

std::string to_text(const Report& report) {
  return std::visit([](const auto& each) { return text_of(each); }, report);
}

}  // namespace polywell::tools
