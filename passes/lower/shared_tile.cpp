#include "passes/lower/shared_tile.h"

#include <algorithm>
#include <array>

namespace polywell::passes {
namespace {

using namespace ir;

constexpr int kBanks = 32;
constexpr int kBankBytes = 4;
constexpr int kChunkBytes = 16;
constexpr int kChunksPerLine = kBanks * kBankBytes / kChunkBytes;

}  // namespace

SharedTile::SharedTile(Context& context, DType dtype, const Coordinates& writer,
                       const Coordinates& reader)
    : context_(context),
      dtype_(dtype),
      chunk_(kChunkBytes / size_of(dtype)),
      writer_(side_of(writer)),
      reader_(side_of(reader)),
      swizzle_(context.target.kind == Target::Kind::Cuda ? choose_swizzle() : Swizzle{}),
      array_(context.builder.shared_array(
          dtype, std::ssize(writer_.elements) * writer.layout().count(Level::Thread), "tile")) {}

SharedTile::Side SharedTile::side_of(const Coordinates& at) const {
  const std::vector<Dimension>& dimensions = at.layout().dimensions;
  const auto slot_of = [&](Copy copy, int lane) {
    Expr slot = 0;
    for (int d = 0; d < std::ssize(dimensions); ++d) {
      slot = slot + at.position(d, copy, true) * dimensions[d].tile_stride;
    }
    return at_lane(slot, lane);
  };
  Side side{.base = slot_of(0, 0), .lanes = at.lanes()};
  for (const Copy copy : at.copies(at.dimensions_of(Span::Full))) {
    const int first = slot_of(copy, 0).offset();
    for (int lane = 0; lane < at.lanes(); ++lane) {
      side.elements.push_back({first + lane * dimensions[0].tile_stride, copy, lane});
    }
  }
  std::ranges::sort(side.elements, {}, &Element::offset);

  const auto forms_runs = [&](int run) {
    for (size_t k = 0; k < side.elements.size(); ++k) {
      const int start = side.elements[k - k % run].offset;
      if (start % run != 0 || side.elements[k].offset != start + int(k % run)) return false;
    }
    return side.elements.size() % run == 0 && known_factor(side.base) % run == 0;
  };
  side.run = context_.slot_piece(dtype_, kChunkBytes);
  while (!forms_runs(side.run)) side.run /= 2;

  for (int thread = 0; thread < std::min(kBanks, at.layout().count(Level::Thread)); ++thread) {
    side.bases_in_warp.push_back(evaluate(side.base, [&](const Atom& variable) {
      int d = 0;
      while (at.digit(d, Level::Thread).atom() == nullptr ||
             at.digit(d, Level::Thread).atom()->id != variable.id) {
        ++d;
      }
      return thread / at.threads_along(d).stride % at.threads_along(d).extent;
    }));
  }
  return side;
}

/// The extra passes over the banks that the first warp needs.
int SharedTile::conflicts(const Side& side, Swizzle swizzle) const {
  const int bytes = std::max(side.run * size_of(dtype_), kBankBytes);
  const int together = kBanks * kBankBytes / bytes;
  int extra = 0;
  for (size_t k = 0; k < side.elements.size(); k += side.run) {
    for (int first = 0; first < kBanks; first += together) {
      std::array<int, kBanks> held{};
      held.fill(-1);
      for (int lane = first; lane < first + together; ++lane) {
        const int slot = side.bases_in_warp[lane] + side.elements[k].offset;
        const int chunk = slot / chunk_;
        const int flips =
            (chunk >> swizzle.first) ^ (swizzle.second > 0 ? chunk >> swizzle.second : 0);
        const int unit = (slot ^ ((flips & swizzle.mask) * chunk_)) * size_of(dtype_) / bytes;
        int& bank = held[unit % together];
        extra += bank >= 0 && bank != unit;
        bank = unit;
      }
    }
  }
  return extra;
}

SharedTile::Swizzle SharedTile::choose_swizzle() const {
  constexpr int kLowestShift = 3;  // Lower bits are the ones that change.
  constexpr int kHighestShift = 8;
  Swizzle best;
  int fewest = conflicts(writer_, best) + conflicts(reader_, best);
  for (const int second : {0, kLowestShift}) {
    for (int first = std::max(kLowestShift, second + 1); first <= kHighestShift; ++first) {
      for (int mask = kChunksPerLine - 1; mask > 0 && fewest > 0; mask /= 2) {
        const Swizzle swizzle{first, second, mask};
        const int count = conflicts(writer_, swizzle) + conflicts(reader_, swizzle);
        if (count < fewest) std::tie(best, fewest) = std::pair(swizzle, count);
      }
    }
  }
  return best;
}

ValueId SharedTile::offset_of(const Expr& slot) {
  KernelBuilder& b = context_.builder;
  if (swizzle_.mask == 0) return context_.indices.lower(slot);
  const auto flips = [&](int shift) {
    const Expr bits = shift == 0 ? 0 : slot / (chunk_ << shift) % (swizzle_.mask + 1);
    return context_.indices.lower(bits * chunk_);
  };
  // Only the position within a line changes, so that lines stay a constant distance apart.
  const int line = chunk_ * kChunksPerLine;
  const ValueId first = flips(swizzle_.first);
  const ValueId both = b.index(IndexOp::Xor, first, flips(swizzle_.second));
  const ValueId within = b.index(IndexOp::Xor, context_.indices.lower(slot % line), both);
  return b.index(IndexOp::Add, within, context_.indices.lower(slot / line * line));
}

void SharedTile::write(const std::vector<ValueId>& vectors) {
  KernelBuilder& b = context_.builder;
  for (size_t k = 0; k < writer_.elements.size(); k += writer_.run) {
    std::vector<ValueId> run;
    for (const Element& element : std::span(writer_.elements).subspan(k, writer_.run)) {
      run.push_back(b.extract(vectors[element.copy], element.lane, 1));
    }
    const ValueId offset = offset_of(writer_.base + writer_.elements[k].offset);
    b.perform(Opcode::Store, {array_, offset, b.pack(std::move(run))});
  }
}

std::vector<ValueId> SharedTile::read() {
  KernelBuilder& b = context_.builder;
  std::vector<std::vector<ValueId>> lanes(reader_.elements.size() / reader_.lanes,
                                          std::vector<ValueId>(reader_.lanes));
  for (size_t k = 0; k < reader_.elements.size(); k += reader_.run) {
    const ValueId offset = offset_of(reader_.base + reader_.elements[k].offset);
    const ValueId run = b.emit(Opcode::Load, {dtype_, reader_.run}, {array_, offset});
    for (int step = 0; step < reader_.run; ++step) {
      const Element& element = reader_.elements[k + step];
      lanes[element.copy][element.lane] = b.extract(run, step, 1);
    }
  }
  std::vector<ValueId> vectors;
  for (std::vector<ValueId>& vector : lanes) vectors.push_back(b.pack(std::move(vector)));
  return vectors;
}

}  // namespace polywell::passes
