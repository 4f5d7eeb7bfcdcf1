#pragma once

// The numbers behind the choices for products. Each setting gives correct code.

#include <cstdint>

namespace polywell::scheduler::products {

/// With up to so many rows, a product waits for its other factor to come from memory.
inline constexpr int kFewRows = 32;
/// The same without tensor cores, on a GPU or on a CPU.
inline constexpr int kFewRowsInLanes = 16;

// Who computes it.

/// What a generated kernel is taken to reach of the library's rate, on the same units.
inline constexpr double kShareOfLibrary = 0.85;
/// And of that, where a factor has to be computed on its way to shared memory.
inline constexpr double kShareWithProducer = 0.7;
/// In multiply-adds. Within one such class, a choice holds.
inline constexpr int64_t kWorkClasses[] = {int64_t{1} << 18, int64_t{1} << 24, int64_t{1} << 29,
                                           int64_t{1} << 33};

/// On a CPU, so many elements of a right factor stay in the second cache while the rows pass by.
/// A BLAS would then gain nothing by packing them.
inline constexpr int kMostCachedFactors = 1 << 15;
/// Beyond this depth, copying a transposed left factor would cost as much as the product.
inline constexpr int kLongestCachedDepth = 256;

/// Up to so many scores of a deep product are stored whole, where more would go in strips.
inline constexpr int64_t kMostStoredScores = 1 << 20;

// Fusion.

/// Products that share a kernel divide a thread's registers among them.
inline constexpr size_t kMostSiblings = 3;
/// Each block repeats a reduction that a factor needs, so that has to be small.
inline constexpr int64_t kMostRepeatedPoints = 1 << 16;
/// The widest result that one block can hold whole, to go over it again.
inline constexpr int kWidestHeldRow = 256;
/// Blocks that hold whole rows are few, unless the rows are at least this many.
inline constexpr int kRowsForWholeRows = 2048;
/// Fewer columns would leave most of a tile empty.
inline constexpr int kLeastColumns = 16;

// GPUs.

/// A sum is split among blocks while they are fewer than this share of the SMs.
inline constexpr double kFilledShare = 0.8;
inline constexpr int kLargestTile = 128;
/// Two steps of loads under way, and one being used.
inline constexpr int kPipelineDepth = 3;
/// Left in shared memory for what else a block exchanges.
inline constexpr int kSpareSharedBytes = 8 * 1024;

}  // namespace polywell::scheduler::products
