#include <map>
#include <mutex>

#include "c_api/boundary.h"
#include "polywell/plan.h"
#include "polywell/settings.h"
#include "runtime/plan/view_bytes.h"
#include "support/holds.h"

using namespace polywell;
using namespace polywell::c_api;

namespace {

/// C has only the address to hold on to.
struct Allocations {
  std::mutex mutex;
  std::map<void*, std::shared_ptr<void>> owners;
};

Allocations& allocations() {
  static auto& all = *new Allocations;
  return all;
}

}  // namespace

const char* polywell_version() {
  static const auto& text = *new std::string(version());
  return text.c_str();
}

polywell_status polywell_device_named(const char* name, const char* architecture,
                                      polywell_device* device) {
  return guarded([&] {
    const Device named = Device::named(non_null(name, "name"), architecture ? architecture : "");
    *non_null(device, "device") = to_c(named);
  });
}

polywell_status polywell_synchronize(polywell_stream stream) {
  return guarded([&] { from_c(stream).synchronize(); });
}

polywell_value polywell_tensor(void* data, int32_t dtype, int32_t rank, const int64_t* sizes,
                               polywell_device device) {
  const bool is_valid = rank == 0 || (rank > 0 && rank <= POLYWELL_MAX_RANK && sizes != nullptr);
  polywell_value value = to_c(View(data, f32, std::span(sizes, is_valid ? rank : 0)));
  value.dtype = dtype;
  value.device = device;
  if (!is_valid) value.rank = sizes == nullptr ? -1 : rank;
  return value;
}

polywell_value polywell_float(double real) { return to_c(real); }
polywell_value polywell_integer(int64_t integer) { return to_c(integer); }

polywell_status polywell_allocate(polywell_value* tensor) {
  return guarded([&] {
    const ForkHold hold;
    const View view = tensor_from_c(*non_null(tensor, "tensor"));
    const Array array(view.dtype, view.sizes, view.device);
    const View placed(array.data(), view.dtype, view.sizes, view.strides);
    const runtime::Extent wanted = runtime::extent_of(placed), given = runtime::extent_of(array);
    if (wanted.begin != given.begin || wanted.end != given.end) {
      fail("cannot allocate {}, which is not dense", to_string(view));
    }
    const std::scoped_lock lock(allocations().mutex);
    if (array.data() != nullptr) allocations().owners[array.data()] = array.owner();
    tensor->data = array.data();
  });
}

polywell_status polywell_release(void* data) {
  return guarded([&] {
    const ForkHold hold;
    const std::scoped_lock lock(allocations().mutex);
    if (data != nullptr && allocations().owners.erase(data) == 0) {
      fail("this memory is not from polywell_allocate, or has been released");
    }
  });
}

polywell_status polywell_copy(const polywell_value* from, const polywell_value* to) {
  return guarded(
      [&] { copy(tensor_from_c(*non_null(from, "from")), tensor_from_c(*non_null(to, "to"))); });
}

polywell_status polywell_manual_seed(uint64_t seed) {
  return guarded([&] { manual_seed(seed); });
}
