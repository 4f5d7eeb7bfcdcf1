#include "scheduler/strategies.h"

namespace polywell::scheduler {

using namespace ir;

Schedule schedule_for_cpu(Problem& problem) {
  Dimension kept = problem.dimension(Span::Row);
  if (axes_of(problem.nest(), Span::Column) == 0) {
    kept.then(Level::Vector, 16);
    return {"pointwise", {{problem.with_grid(kept)}}};
  }
  Dimension row = problem.dimension(Span::Column);
  row.then(Level::Vector, 16).then(Level::Serial, ir::ceil_div(problem.extent(row), 16));
  Schedule schedule{"rows", {{row, problem.with_grid(kept)}}};
  schedule.fold_late = true;
  return schedule;
}

}  // namespace polywell::scheduler
