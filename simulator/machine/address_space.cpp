#include "simulator/machine/address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "simulator/fault.h"

namespace polywell::simulator {
namespace {

// Unused addresses after each allocation, so that an overrun does not land in the next one.
constexpr uint64_t kGapBytes = 1 << 20;
// New memory starts with this many bytes of NaN; filling more would undo lazy allocation.
constexpr uint64_t kPoisonedBytes = 1 << 20;

// Huge pages save many faults, but larger mappings than these are likely to be sparse.
constexpr uint64_t kHugePagesFrom = 16 << 20;
constexpr uint64_t kHugePagesBelow = 1536 << 20;

uint64_t bit_range(uint64_t first, uint64_t count) { return ~uint64_t{0} >> (64 - count) << first; }

// Calls visit(word, bits) for the parts of a bitmap that hold `count` bits from `first`.
template <typename Visit>
void for_each_word(const Mapping& bitmap, uint64_t first, uint64_t count, Visit visit) {
  auto* words = static_cast<uint64_t*>(bitmap.data());
  while (count != 0) {
    const uint64_t part = std::min(count, 64 - first % 64);
    visit(std::atomic_ref(words[first / 64]), bit_range(first % 64, part));
    first += part;
    count -= part;
  }
}

}  // namespace

Mapping::Mapping(uint64_t bytes)
    : data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      bytes_(bytes) {
  if (data_ == MAP_FAILED) fail(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map {} bytes", bytes);
  if (bytes >= kHugePagesFrom && bytes < kHugePagesBelow) madvise(data_, bytes, MADV_HUGEPAGE);
}

Mapping::~Mapping() { munmap(data_, bytes_); }

Allocation* AddressSpace::find(uint64_t address) const {
  const auto after = by_begin_.upper_bound(address);
  if (after == by_begin_.begin()) return nullptr;
  Allocation* allocation = std::prev(after)->second;
  return allocation->contains(address, 1) ? allocation : nullptr;
}

bool AddressSpace::overlaps(uint64_t begin, uint64_t bytes) const {
  const auto next = by_begin_.lower_bound(begin);
  return find(begin) != nullptr || (next != by_begin_.end() && next->first - begin < bytes);
}

std::string AddressSpace::describe(uint64_t address) const {
  const Allocation* nearest = nullptr;
  uint64_t least_distance = kGapBytes;
  for (const auto& [begin, allocation] : by_begin_) {
    const uint64_t end = begin + allocation->bytes;
    const uint64_t distance = address < begin ? begin - address : address - std::min(address, end);
    if (distance > least_distance) continue;
    least_distance = distance;
    nearest = allocation;
  }
  if (nearest == nullptr) return fmt::format("{:#x}, far from any allocation", address);
  return fmt::format("{:#x}, offset {} of an allocation of {} bytes", address,
                     static_cast<int64_t>(address - nearest->begin), nearest->bytes);
}

uint64_t AddressSpace::device_bytes(int device) const {
  const auto found = device_bytes_.find(device);
  return found == device_bytes_.end() ? 0 : found->second;
}

Allocation::Allocation(AddressSpace& space, const Request& request)
    : kind(request.kind),
      begin(request.host_address),
      bytes(request.bytes),
      device(request.device),
      context_id(request.context_id),
      space_(space) {
  if (kind != Kind::RegisteredHost) {
    begin = reinterpret_cast<uint64_t>(memory_.emplace(bytes + kGapBytes).data());
  }
  if (request.tracks_writes) written_.emplace(bytes / 8 + 8);
  if (!is_host()) space_.device_bytes_[device] += bytes;
  space_.by_begin_[begin] = this;
}

Allocation::~Allocation() {
  space_.by_begin_.erase(begin);
  if (!is_host()) space_.device_bytes_[device] -= bytes;
}

void Allocation::mark_written(uint64_t address, uint64_t count) {
  if (!written_) return;
  for_each_word(*written_, address - begin, count,
                [](std::atomic_ref<uint64_t> word, uint64_t bits) {
                  if (bits == ~uint64_t{0}) {
                    word.store(bits, std::memory_order_relaxed);
                  } else if ((word.load(std::memory_order_relaxed) & bits) != bits) {
                    word.fetch_or(bits, std::memory_order_relaxed);
                  }
                });
}

bool Allocation::is_all_written(uint64_t address, uint64_t count) const {
  uint64_t missing = 0;
  for_each_word(*written_, address - begin, count,
                [&](std::atomic_ref<uint64_t> word, uint64_t bits) {
                  missing |= bits & ~word.load(std::memory_order_relaxed);
                });
  return missing == 0;
}

bool Allocation::is_any_written(uint64_t address, uint32_t count) const {
  const uint64_t offset = address - begin;
  const std::atomic_ref word(static_cast<uint64_t*>(written_->data())[offset / 64]);
  return (word.load(std::memory_order_relaxed) & bit_range(offset % 64, count)) != 0;
}

void Allocation::forget_contents() {
  std::memset(reinterpret_cast<void*>(begin), 0xff, std::min(bytes, kPoisonedBytes));
  if (written_) written_.emplace(bytes / 8 + 8);
}

}  // namespace polywell::simulator
