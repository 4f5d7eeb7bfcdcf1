#include "simulator/machine/traffic.h"

#include <algorithm>

namespace polywell::simulator {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr int kBankRowBytes = 128;  // 32 banks of 4 bytes.

void add(PolywellSimTraffic& total, const PolywellSimTraffic& part) {
  total.sectors_requested += part.sectors_requested;
  total.bytes += part.bytes;
  total.vector_bytes += part.vector_bytes;
}

// Sorts the values and removes repeats; returns how many remain.
size_t keep_distinct(uint64_t* values, size_t count) {
  if (!std::is_sorted(values, values + count)) std::sort(values, values + count);
  return std::unique(values, values + count) - values;
}

// The traffic of some lanes of a request. Their sectors go into `seen`, unless it is null.
PolywellSimTraffic measure(const Request& request, Mask lanes, bool is_dense, SectorSet* seen) {
  const uint64_t bytes = uint64_t{request.access.bytes} * std::popcount(lanes);
  PolywellSimTraffic traffic{.bytes = bytes,
                             .vector_bytes = request.access.bytes >= 16 ? bytes : 0};
  if (is_dense) {
    const uint64_t first = request.addresses[0] / kSectorBytes;
    traffic.sectors_requested = (request.addresses[0] + bytes - 1) / kSectorBytes - first + 1;
    if (seen != nullptr) seen->insert(first, traffic.sectors_requested);
    return traffic;
  }
  uint64_t sectors[kLanes];
  size_t count = 0;
  for (const int lane : LanesOf{lanes}) sectors[count++] = request.addresses[lane] / kSectorBytes;
  traffic.sectors_requested = count = keep_distinct(sectors, count);
  for (size_t first = 0, next = 1; seen != nullptr && first < count; ++next) {
    if (next < count && sectors[next] == sectors[next - 1] + 1) continue;
    seen->insert(sectors[first], next - first);
    first = next;
  }
  return traffic;
}

// The hardware serves 128 bytes' worth of lanes at a time: a whole warp of words, half a warp of
// double words, a quarter of 16-byte vectors. Within such a phase, lanes that want different rows
// of one bank take turns.
uint64_t count_bank_conflicts(const Request& request, Mask lanes) {
  const int unit_shift = std::countr_zero(std::max<unsigned>(request.access.bytes, 4));
  const int phase_lanes = kBankRowBytes >> unit_shift;
  uint64_t conflicts = 0;
  for (int first = 0; first < kLanes; first += phase_lanes) {
    const Mask phase = lanes & (kAllLanes >> (kLanes - phase_lanes) << first);
    uint64_t units[kLanes];
    uint64_t latest_in_bank[kLanes];
    size_t count = 0;
    Mask banks = 0;
    bool collides = false;
    for (const int lane : LanesOf{phase}) {
      const uint64_t unit = units[count++] = request.addresses[lane] >> unit_shift;
      const uint64_t bank = unit & (phase_lanes - 1);
      collides |= (banks & kLaneBit[bank]) != 0 && latest_in_bank[bank] != unit;
      banks |= kLaneBit[bank];
      latest_in_bank[bank] = unit;
    }
    if (!collides) continue;
    uint8_t turns[kLanes] = {};
    count = keep_distinct(units, count);
    for (size_t i = 0; i < count; ++i) ++turns[units[i] & (phase_lanes - 1)];
    conflicts += std::ranges::max(turns) - 1;
  }
  return conflicts;
}

}  // namespace

void SectorSet::insert(uint64_t first, uint64_t count) {
  while (count != 0) {
    const uint64_t part = std::min(count, 64 - first % 64);
    chunks_[first / kChunkSectors][first % kChunkSectors / 64] |= ~uint64_t{0} >> (64 - part)
                                                                                      << first % 64;
    first += part;
    count -= part;
  }
}

void SectorSet::merge(const SectorSet& other, uint64_t begin, uint64_t end) {
  if (begin == end) return;
  const uint64_t first = begin / kSectorBytes;
  const uint64_t last = (end - 1) / kSectorBytes;
  for (const auto& [index, theirs] : other.chunks_) {
    if (index < first / kChunkSectors || index > last / kChunkSectors) continue;
    Chunk& ours = chunks_[index];
    for (size_t i = 0; i < ours.size(); ++i) {
      const uint64_t word = index * ours.size() + i;
      uint64_t bits = word < first / 64 || word > last / 64 ? 0 : theirs[i];
      if (word == first / 64) bits &= ~uint64_t{0} << first % 64;
      if (word == last / 64) bits &= ~uint64_t{0} >> (63 - last % 64);
      ours[i] |= bits;
    }
  }
}

uint64_t SectorSet::size() const {
  uint64_t count = 0;
  for (const auto& [index, chunk] : chunks_) {
    for (const uint64_t word : chunk) count += std::popcount(word);
  }
  return count;
}

PolywellSimTraffic TrafficRecord::summary(Direction direction) const {
  PolywellSimTraffic traffic = totals[static_cast<int>(direction)];
  traffic.sectors_distinct = sectors[static_cast<int>(direction)].size();
  return traffic;
}

TrafficMeter::TrafficMeter(Counters& counters)
    : counters_(counters), by_buffer_(counters.buffers.size()) {}

void TrafficMeter::count(const Request& request, const Portion& portion, Direction direction) {
  if (portion.space == Space::Shared && !portion.is_dense && !portion.is_uniform) {
    bank_conflicts_ += count_bank_conflicts(request, portion.lanes);
  }
  if (portion.space != Space::Global) return;
  if (direction != Direction::Write) count_global(request, portion, Direction::Read);
  if (direction != Direction::Read) count_global(request, portion, Direction::Write);
}

void TrafficMeter::count_global(const Request& request, const Portion& portion,
                                Direction direction) {
  const int way = static_cast<int>(direction);
  const PolywellSimTraffic whole =
      measure(request, portion.lanes, portion.is_dense, &all_.sectors[way]);
  add(all_.totals[way], whole);
  for (const size_t index : buffers_in(portion)) {
    const Counters::Buffer& buffer = counters_.buffers[index];
    Mask inside = portion.lanes;
    if (buffer.begin > portion.begin || buffer.end < portion.begin + portion.bytes) {
      for (const int lane : LanesOf{portion.lanes}) {
        const uint64_t address = request.addresses[lane];
        if (address < buffer.begin || address >= buffer.end) inside &= ~kLaneBit[lane];
      }
    }
    add(by_buffer_[index][way],
        inside == portion.lanes ? whole : measure(request, inside, false, nullptr));
  }
}

const std::vector<size_t>& TrafficMeter::buffers_in(const Portion& portion) {
  const auto [entry, is_new] = buffers_by_allocation_.try_emplace(portion.allocation);
  for (size_t i = 0; is_new && i < counters_.buffers.size(); ++i) {
    const Counters::Buffer& buffer = counters_.buffers[i];
    if (buffer.begin < portion.begin + portion.bytes && portion.begin < buffer.end) {
      entry->second.push_back(i);
    }
  }
  return entry->second;
}

void TrafficMeter::add_to(TrafficRecord& launch, uint64_t& bank_conflicts) const {
  bank_conflicts += bank_conflicts_;
  for (const int way : {0, 1}) {
    add(launch.totals[way], all_.totals[way]);
    launch.sectors[way].merge(all_.sectors[way]);
    for (size_t i = 0; i < by_buffer_.size(); ++i) {
      if (by_buffer_[i][way].bytes == 0) continue;
      Counters::Buffer& buffer = counters_.buffers[i];
      add(buffer.traffic.totals[way], by_buffer_[i][way]);
      buffer.traffic.sectors[way].merge(all_.sectors[way], buffer.begin, buffer.end);
    }
  }
}

}  // namespace polywell::simulator
