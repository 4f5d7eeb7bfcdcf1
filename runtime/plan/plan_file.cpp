#include "runtime/plan/plan_file.h"

#include <array>
#include <bit>
#include <cstring>
#include <type_traits>

#include <algorithm>
#include "support/error.h"
#include "support/hash.h"

namespace polywell::runtime {
namespace {

static_assert(std::endian::native == std::endian::little, "plan files are little-endian");

struct Header {
  uint32_t format = kPlanFormat;
  uint64_t body_bytes = 0;
  Fingerprint checksum;
};

// The fields of each record in the file's order, for reading and writing alike.
// clang-format off
void fields(auto& io, Header& x) { io(x.format, x.body_bytes, x.checksum.high, x.checksum.low); }
void fields(auto& io, PlanData& x) {
  io(x.name, x.target, x.machine, x.inputs, x.output_names, x.graph_text, x.programs);
}
void fields(auto& io, Target& x) {
  io(x.sm, x.processors, x.threads_per_sm, x.shared_per_sm, x.shared_per_block, x.parameter_bytes,
     x.cooperative, x.clusters);
}
void fields(auto& io, InputInfo& x) { io(x.name, x.example, x.is_updated); }
void fields(auto& io, Argument& x) {
  io(x.kind, x.view.dtype, x.view.sizes, x.view.strides, x.view.data, x.real, x.integer);
}
void fields(auto& io, Program& x) {
  io(x.parameters, x.code, x.guards, x.buffers, x.outputs, x.kernels, x.steps, x.workspace_bytes,
     x.semaphore_slots, x.draws_random, x.errors, x.report);
}
void fields(auto& io, Parameter& x) { io(x.dtype, x.rank, x.alignment); }
void fields(auto& io, HostInstruction& x) { io(x.op, x.a, x.b); }
void fields(auto& io, Guard& x) {
  io(x.left, x.relation, x.right, x.required, x.subject, x.reason);
}
void fields(auto& io, Buffer& x) { io(x.kind, x.position); }
void fields(auto& io, Place& x) { io(x.buffer, x.dtype, x.offset, x.sizes, x.strides); }
void fields(auto& io, Output& x) { io(x.place, x.alignment); }
void fields(auto& io, Kernel& x) {
  io(x.info, x.static_shared_bytes, x.local_bytes, x.parameter_offsets, x.parameter_bytes, x.code,
     x.ptx, x.listings);
}
void fields(auto& io, LaunchInfo& x) {
  io(x.name, x.scheduler, x.summary, x.threads, x.cluster, x.cooperative, x.registers,
     x.spill_bytes, x.shared_bytes);
}
void fields(auto& io, Listing& x) { io(x.stage, x.text); }
void fields(auto& io, Launch& x) {
  io(x.kernel, x.blocks, x.work, x.slots);
  if (io.format >= 2) io(x.estimate);
}
void fields(auto& io, Estimate& x) { io(x.profile, x.work, x.processors, x.runners_up); }
void fields(auto& io, timing::Profile& x) {
  io(x.blocks, x.warps, x.blocks_per_sm, x.dram_bytes, x.l2_bytes, x.sectors, x.l1_passes,
     x.instructions, x.expansions, x.special_functions, x.conversions, x.doubles, x.multiply_adds, x.waits,
     x.hidden_waits, x.block_barriers, x.cluster_barriers, x.grid_barriers, x.last_waits);
}
void fields(auto& io, timing::RunnerUp& x) { io(x.schedule, x.relative_time); }
void fields(auto& io, Slot& x) { io(x.kind, x.offset, x.source); }
void fields(auto& io, Callout& x) { io(x.callee, x.operands, x.results); }
void fields(auto& io, Report& x) {
  io(x.code, x.groups, x.group_bytes, x.cuts, x.assumptions, x.floor_bytes, x.dot, x.listings);
  if (io.format >= 2) io(x.products);
}
void fields(auto& io, Explanation::Group& x) { io(x.step, x.schedule, x.ops, x.reads, x.writes); }
void fields(auto& io, Explanation::Cut& x) { io(x.value, x.reason); }
void fields(auto& io, Explanation::Product& x) { io(x.name, x.is_generated, x.reason); }
// clang-format on

class Writer {
 public:
  void operator()(const auto&... values) { (write(values), ...); }

  std::string bytes;
  uint32_t format = kPlanFormat;

 private:
  template <class Value>
  void write(const Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      const auto raw = std::bit_cast<std::array<char, sizeof(Value)>>(value);
      bytes.append(raw.data(), raw.size());
    } else if constexpr (std::is_same_v<Value, std::string>) {
      write(static_cast<uint32_t>(value.size()));
      bytes += value;
    } else if constexpr (std::is_same_v<Value, Step>) {
      write(static_cast<uint8_t>(value.index()));
      std::visit(*this, value);
    } else if constexpr (requires { value.has_value(); }) {
      write(value.has_value());
      if (value) write(*value);
    } else if constexpr (requires { value.begin(); }) {
      write(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) write(item);
    } else {
      fields(*this, const_cast<Value&>(value));
    }
  }
};

class Reader {
 public:
  Reader(std::string_view bytes, std::string_view path) : rest_(bytes), path_(path) {}

  void operator()(auto&... values) { (read(values), ...); }

  std::string_view rest() const { return rest_; }

  uint32_t format = kPlanFormat;

 private:
  std::string_view take(size_t count) {
    if (count > rest_.size()) fail("{}: the plan is truncated", path_);
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Value>
  Value next() {
    Value value = blank<Value>();
    read(value);
    return value;
  }

  template <class Value>
  static Value blank() {
    if constexpr (std::is_same_v<Value, InputInfo>) {
      return {.example = 0};
    } else {
      return {};
    }
  }

  template <class Value>
  void read(Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      std::memcpy(static_cast<void*>(&value), take(sizeof(Value)).data(), sizeof(Value));
    } else if constexpr (requires { value.begin(); }) {
      // Growing item by item keeps a false count from claiming memory.
      for (auto count = next<uint32_t>(); count > 0; --count) {
        value.push_back(next<std::remove_cvref_t<decltype(*value.begin())>>());
      }
    } else {
      fields(*this, value);
    }
  }
  template <class Value>
  void read(std::optional<Value>& value) {
    if (next<bool>()) read(value.emplace());
  }
  void read(bool& value) { value = next<uint8_t>() != 0; }
  void read(std::string& text) { text = take(next<uint32_t>()); }
  void read(Step& step) { step = next<bool>() ? Step(next<Callout>()) : Step(next<Launch>()); }

  std::string_view rest_;
  std::string_view path_;
};

std::string with_header(uint32_t format, const std::string& body) {
  Writer file{std::string(kPlanMagic)};
  file(Header{format, body.size(), fingerprint(body)});
  return file.bytes + body;
}

}  // namespace

std::string serialize(const PlanData& plan) {
  Writer body;
  body(plan);
  return with_header(kPlanFormat, body.bytes);
}

std::string serialize_all(std::span<const PlanData* const> plans) {
  Writer body;
  body(static_cast<uint32_t>(plans.size()));
  for (const PlanData* plan : plans) body(*plan);
  return with_header(kBundleFormat, body.bytes);
}

std::vector<PlanData> deserialize_all(std::string_view bytes, std::string_view path) {
  if (!bytes.starts_with(kPlanMagic)) fail("{}: not a Polywell plan", path);
  Reader reader(bytes.substr(kPlanMagic.size()), path);
  Header header;
  reader(header);
  if (header.format < kOldestPlanFormat || header.format > kBundleFormat) {
    const bool is_newer = header.format > kBundleFormat;
    fail("{}: the plan has {} format, {}, than this Polywell reads, {}; compile it again", path,
         is_newer ? "a newer" : "an older", header.format,
         is_newer ? kBundleFormat : kOldestPlanFormat);
  }
  reader.format = header.format;
  if (reader.rest().size() < header.body_bytes) {
    fail("{}: the plan is truncated: {} of its bytes are missing", path,
         header.body_bytes - reader.rest().size());
  }
  if (fingerprint(reader.rest()) != header.checksum) {
    fail("{}: the plan is damaged: its checksum does not match", path);
  }
  std::vector<PlanData> plans;
  if (header.format == kBundleFormat) {
    reader(plans);
  } else {
    reader(plans.emplace_back());
  }
  if (!reader.rest().empty() || plans.empty() || !std::ranges::all_of(plans, is_well_formed)) {
    fail("{}: the plan is damaged: its parts do not fit together", path);
  }
  return plans;
}

PlanData deserialize(std::string_view bytes, std::string_view path) {
  std::vector<PlanData> plans = deserialize_all(bytes, path);
  if (plans.size() > 1) fail("{}: this is a bundle, where one plan should be", path);
  return std::move(plans.front());
}

}  // namespace polywell::runtime
