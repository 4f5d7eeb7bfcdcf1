#pragma once

// Why two groups stay apart, and after the semicolon, what a user could change.

#include <string_view>

namespace polywell::scheduler {

using Refusal = std::string_view;

inline constexpr Refusal kMisaligned =
    "their iteration spaces do not line up; they can share a kernel if one reads the other's "
    "elements once each, or a row at a time";
inline constexpr Refusal kOutsideItsRow =
    "a reduction is needed outside the row that makes it; apply the view before the reduction, so "
    "that each row uses only its own";
inline constexpr Refusal kRepeatsWork =
    "fusing would repeat too much work; read the value at fewer places, or make it cheaper";
inline constexpr Refusal kTooLarge =
    "the kernel would grow too large; fewer tensors or costly functions would fit in one";
inline constexpr Refusal kTooManySweeps =
    "too many reductions wait for one another; take several statistics from the same values";
inline constexpr Refusal kNeededInEveryRow =
    "a reduction across rows is needed in every row; pass it in from an earlier step, or apply it "
    "to a smaller result";
inline constexpr Refusal kRowsAndColumns =
    "rows and columns cannot be reduced in one kernel here; make the rows contiguous";
inline constexpr Refusal kTooManyColumns =
    "the columns do not fit the registers; use narrower rows, or fewer sums across them";
inline constexpr Refusal kTooFewRows =
    "there are too few rows to fill the machine, and blocks cannot wait for each other; give it "
    "more rows in one call";
inline constexpr Refusal kTransposedResult =
    "the result is transposed, which takes a kernel of its own; leave it in the order of its rows";
inline constexpr Refusal kTransposedOperand =
    "an operand is transposed, which takes a kernel of its own; pass it in the order of the others";
inline constexpr Refusal kSeparated =
    "a third kernel has to run between them; the other cuts say what keeps that one apart";
inline constexpr Refusal kNeededEarly =
    "a larger kernel needs it early; pass it in, if it is known beforehand";
inline constexpr Refusal kManyTotals =
    "it is one of many totals, which share a launch of their own; there is nothing to gain";
inline constexpr Refusal kExternalCall =
    "an external call runs between kernels; only what is written in Polywell's own ops can fuse";
inline constexpr Refusal kStillNeeded =
    "the input that it overwrites is still needed; return the result in place of updating";
inline constexpr Refusal kOutOfOrder =
    "a scan or a sort would run against the order of the kernel's rows; flip or permute its result "
    "in place of its operand";
inline constexpr Refusal kScattered =
    "a scatter works on memory, after its base is written and before its result is read; apply "
    "further ops to its source";
inline constexpr Refusal kTally =
    "a scatter that counts integers needs blocks of its own; there is nothing to gain";
inline constexpr Refusal kBesideProduct =
    "a product's kernel takes only work on its factors and on whole rows or columns of its result; "
    "keep the rest apart";
inline constexpr Refusal kBusyProduct =
    "a product of many rows keeps a CPU busy, and takes only pointwise work on its result; there "
    "is "
    "nothing to gain";
inline constexpr Refusal kHeadTooWide =
    "one product's result feeds the next, but their other axes do not fit on chip; use heads of up "
    "to 256";
inline constexpr Refusal kProductTwice =
    "a reduction of a product's rows is needed along them, and no block holds a whole row; there "
    "is "
    "nothing to gain";
inline constexpr Refusal kOtherRound =
    "each computes the scores of a softmax anew, to keep them out of memory; there is nothing to "
    "gain";
inline constexpr Refusal kBatchInvariant =
    "in one kernel, a row's bits would depend on the batch; switch off batch_invariant";
inline constexpr Refusal kSharesTooLittle = "they share too little; there is nothing to gain";
inline constexpr Refusal kSwitchedOff = "fusion is switched off; switch it on";
inline constexpr Refusal kDrawn = "the seed says so; leave out the schedule seed";

}  // namespace polywell::scheduler
