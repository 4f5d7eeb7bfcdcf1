// The global memory that kernels may touch.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace polywell::simulator {

// Zeroed host memory that costs nothing until it is touched.
class Mapping {
 public:
  explicit Mapping(uint64_t bytes);
  ~Mapping();
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  void* data() const { return data_; }

 private:
  void* data_;
  uint64_t bytes_;
};

struct Allocation;

class AddressSpace {
 public:
  Allocation* find(uint64_t address) const;
  bool overlaps(uint64_t begin, uint64_t bytes) const;
  // For a message: where an address lies relative to the nearest allocation.
  std::string describe(uint64_t address) const;
  uint64_t device_bytes(int device) const;

 private:
  friend struct Allocation;
  std::map<uint64_t, Allocation*> by_begin_;
  std::map<int, uint64_t> device_bytes_;
};

// A range of addresses, which is in its AddressSpace for as long as it exists.
struct Allocation {
  enum class Kind : uint8_t { Device, StreamOrdered, Variable, PinnedHost, RegisteredHost };

  struct Request {
    Kind kind = Kind::Device;
    uint64_t bytes = 0;
    int device = 0;
    uint64_t context_id = 0;
    bool tracks_writes = false;
    uint64_t host_address = 0;  // For RegisteredHost.
  };

  Allocation(AddressSpace& space, const Request& request);
  ~Allocation();
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  bool is_host() const { return kind >= Kind::PinnedHost; }
  bool contains(uint64_t address, uint64_t count) const {
    return address - begin < bytes && count <= bytes - (address - begin);
  }

  // A bit for each byte records whether it was ever written. Safe from many threads.
  bool tracks_writes() const { return written_.has_value(); }
  void mark_written(uint64_t address, uint64_t count);
  bool is_all_written(uint64_t address, uint64_t count) const;
  // Of at most 64 bytes that do not cross a multiple of 64.
  bool is_any_written(uint64_t address, uint32_t count) const;
  // Makes the contents arbitrary again, as those of new memory are.
  void forget_contents();

  Kind kind;
  uint64_t begin = 0;
  uint64_t bytes;
  int device;
  uint64_t context_id;
  bool is_live = true;  // Stream-ordered memory is so only between its two points in the stream.
  bool is_of_graph = false;  // Made by a captured call.

 private:
  AddressSpace& space_;
  std::optional<Mapping> memory_;
  std::optional<Mapping> written_;
};

}  // namespace polywell::simulator
