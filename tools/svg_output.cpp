#include <fmt/format.h>

#include <algorithm>

#include "tools/reports.h"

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

}  // namespace polywell::tools
