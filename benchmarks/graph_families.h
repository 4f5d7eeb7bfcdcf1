#pragma once

// Graphs that grow with one number, each in a way that is hard on a compiler.

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace polywell::benchmarks {

/// A graph file is `head`, then `line` once for each step, then `tail`. In a line, {0} counts the
/// steps from 0 and {1} from 1, and {2} is a small number that keeps changing. In the head and the
/// tail, {0} is the number of steps, and {1} is a list with one `item`, written like a line, for
/// each.
struct Family {
  std::string_view name;
  int size;  ///< At which it compiles in a few tenths of a second.
  std::string_view head, line, tail, item;

  std::string text(int steps) const {
    std::string lines, items;
    for (int k = 0; k < steps; ++k) {
      const int small = 2 + k * k % 7 + k / 97;
      lines += fmt::format(fmt::runtime(line), k, k + 1, small);
      items += fmt::format(fmt::runtime(item), k, k + 1, small) + ", ";
    }
    return fmt::format(fmt::runtime(head), steps, items) + lines +
           fmt::format(fmt::runtime(tail), steps, items);
  }
};

inline constexpr Family kFamilies[] = {
    {"reflect_pads", 12, "size N = 8\nsize W = 100\ninput t0: f32[N, W]\n",
     "t{1} = pad(t{0}, [1, 2], 'reflect')\n", "output t{0}"},
    {"strided_repeats", 30, "input t0: f32[1000]\n", "t{1} = repeat(t{0}, [7])[3::7]\n",
     "output t{0}"},
    {"skews", 20, "size N = 100\ninput t0: f32[N, N]\n",
     "t{1} = reshape(pad(flatten(t{0}), [0, N]), [N, N + 1])[:, :N]\n", "output t{0}"},
    {"self_gathers", 10, "size N = 1000\ninput t0: i64[N] = (arange(N) * 7 + 3) % N\n",
     "t{1} = gather(t{0}, 0, t{0})\n", "output t{0}"},
    {"column_sums", 7, "size N = 512\nsize H = 1024\ninput x: bf16[N, H] = rand([N, H])\n",
     "t{0} = sum(x * {1}, 0)\noutput t{0}\n"},
    {"row_and_column_sums", 7,
     "size N = 512\nsize H = 256\ninput x: f32[N, H]\nm = abs(x - mean(x, 1, true))\noutput m\n",
     "t{0} = sum(m * {1}, 0)\noutput t{0}\n"},
    {"foreach", 200, "",
     "size S{0} = 10{0}\ninput p{0}: f32[S{0}]\ninput g{0}: f32[S{0}]\n"
     "update p{0} = p{0} - 0.1 * g{0}\n"},
    {"cat", 100, "size N = 64\n", "input x{0}: f32[N, {2}]\n", "y = cat([{1}], 1)\noutput y",
     "x{0}"},
    {"symbolic_cat", 100, "size H = 64\n", "size S{0} = {2}\ninput x{0}: f32[S{0}, H]\n",
     "y = cat([{1}], 0)\noutput y", "x{0}"},
    {"literal_table", 1000, "input i: i64[500] = randint(0, {0}, [500])\n", "",
     "y = index_select(tensor([{1}]), 0, i)\noutput y", "{2}.{0}"},
    {"recurrence", 50, "size H = 256\ninput x: f32[32, {0}, H]\ninput h0: f32[32, H]\n",
     "h{1} = tanh(0.5 * h{0} + x[:, {0}])\n", "output h{0}"},
    {"stacked_recurrence", 50, "size H = 256\ninput x: f32[32, {0}, H]\ninput h0: f32[32, H]\n",
     "h{1} = tanh(0.5 * h{0} + x[:, {0}])\n", "y = stack([{1}], 1)\noutput y", "h{1}"},
};

}  // namespace polywell::benchmarks
