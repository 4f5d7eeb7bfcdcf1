#include "tools/reports.h"

#include <fmt/format.h>

#include <algorithm>

namespace polywell::tools {
namespace {

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '<' || c == '>' || c == '&') {
      escaped += fmt::format("&#{};", int{c});
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

}  // namespace

std::string BenchReport::Row::label() const {
  std::string text = name;
  for (const auto& [size, value] : sizes) text += fmt::format(" {}={}", size, value);
  return text;
}

double BenchReport::Row::gigabytes_per_second(const Timing& timing) const {
  return static_cast<double>(floor_bytes) / timing.median_ms / 1e6;
}

std::string to_svg(const BenchReport& report) {
  constexpr int kLeft = 380;
  constexpr int kBarWidth = 520;
  constexpr int kTop = 56;
  constexpr int kRowHeight = 24;

  double most = 1e-9;
  for (const BenchReport::Row& row : report.rows) {
    most = std::max(
        {most, row.gigabytes_per_second(*row.fused.timing), row.gigabytes_per_second(*row.copy)});
  }
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n"
      "<text x='12' y='22' font-size='15'>{}</text>\n<text x='12' y='40'>GB/s over the floor's "
      "bytes. Blue: Polywell. Orange: unfused. Grey: a plain copy.</text>\n",
      kLeft + kBarWidth + 60, kTop + kRowHeight * report.rows.size() + 8,
      escape_xml(report.device.description()));
  int top = kTop;
  for (const BenchReport::Row& row : report.rows) {
    const auto bar = [&](const Timing& timing, int height, std::string_view colour) {
      svg += fmt::format("<rect x='{}' y='{}' width='{:.1f}' height='{}' fill='{}'/>\n", kLeft,
                         top + (kRowHeight - height) / 2,
                         kBarWidth * row.gigabytes_per_second(timing) / most, height, colour);
    };
    const auto text = [&](int right, std::string_view words) {
      svg += fmt::format("<text x='{}' y='{}' text-anchor='end'>{}</text>\n", right, top + 16,
                         escape_xml(words));
    };
    text(kLeft - 8, row.label());
    bar(*row.copy, 20, "#d9d9d9");
    bar(*row.fused.timing, 12, "#2166ac");
    if (row.unfused) bar(*row.unfused->timing, 4, "#f4a340");
    text(kLeft + kBarWidth + 50,
         fmt::format("{:.1f}", row.gigabytes_per_second(*row.fused.timing)));
    top += kRowHeight;
  }
  return svg + "</svg>\n";
}

std::string failure_in(const Report& report) {
  if (const auto* run = std::get_if<RunReport>(&report)) {
    for (const RunReport::Result& result : run->results) {
      if (result.check && !result.check->passed()) {
        return fmt::format("{} differs from the reference: {}", result.name, result.check->problem);
      }
    }
  }
  const auto* doctor = std::get_if<DoctorReport>(&report);
  return doctor && !doctor->can_run ? "no device can run a fusion" : "";
}

}  // namespace polywell::tools
