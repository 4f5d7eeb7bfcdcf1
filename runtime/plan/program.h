#pragma once

// A plan as plain data, for any back end. Whatever depends on the arguments is a Register of the
// host program, so running never touches the IR. docs/plans.md gives the layout in a file.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "polywell/plan.h"
#include "runtime/plan/host_program.h"
#include "timing/profile.h"

namespace polywell::runtime {

/// What a program needs of an argument, apart from its guards.
struct Parameter {
  DType dtype = f32;
  uint8_t rank = 0;
  uint8_t alignment = 1;  ///< In bytes.
};

/// Reads "`subject` is LEFT, but must be RELATION RIGHT `reason`".
struct Guard {
  enum class Relation : uint8_t { Equal, AtLeast, MultipleOf };

  Register left = 0;
  Relation relation = Relation::Equal;
  Register right = 0;
  bool required = true;  ///< False where breaking it costs only speed.
  std::string subject;
  std::string reason;
};

struct Buffer {
  enum class Kind : uint8_t { Argument, Output, Workspace };

  Kind kind = Kind::Argument;
  uint32_t position = 0;  ///< Within the workspace, a Register that holds the offset in bytes.
};

/// A strided tensor within a buffer.
struct Place {
  uint32_t buffer = 0;
  DType dtype = f32;
  Register offset = 0;  ///< In elements.
  std::vector<Register> sizes;
  std::vector<Register> strides;
};

struct Output {
  Place place;
  uint8_t alignment = 1;
};

/// Text from a stage of compilation, kept so that a cached plan can be dumped.
struct Listing {
  std::string stage;  ///< One of kDumpStages.
  std::string text;
};

struct Kernel {
  LaunchInfo info;  ///< Without `blocks` and `prediction`. Its shared bytes are static and dynamic
                    ///< together.
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  std::vector<uint32_t> parameter_offsets;
  uint32_t parameter_bytes = 0;
  std::string code;  ///< A CUBIN, which may be missing, or a CPU's object file.
  std::string ptx;
  std::vector<Listing> listings;
};

/// A value among a launch's parameter bytes.
struct Slot {
  enum class Kind : uint8_t { Word32, Word64, Buffer, RandomState, Semaphores, ErrorFlag };

  Kind kind = Kind::Word32;
  uint32_t offset = 0;
  uint32_t source = 0;  ///< A Register for a word, or the buffer.

  uint32_t bytes() const { return kind == Kind::Word32 ? 4 : kind == Kind::RandomState ? 24 : 8; }
};

/// What the time model counted of a launch, at the sizes that it was compiled for.
struct Estimate {
  timing::Profile profile;
  int64_t work = 0;
  int processors = 1;
  std::vector<timing::RunnerUp> runners_up;
};

struct Launch {
  uint32_t kernel = 0;
  Register blocks = 0;
  Register work = 0;
  std::vector<Slot> slots;
  std::optional<Estimate> estimate;
};

struct Callout {
  std::string callee;
  std::vector<Place> operands;
  std::vector<Place> results;
};

using Step = std::variant<Launch, Callout>;

/// What `explain` shows. Its registers follow those that a call needs.
struct Report {
  std::vector<HostInstruction> code;
  std::vector<Explanation::Group> groups;
  std::vector<Register> group_bytes;
  std::vector<Explanation::Cut> cuts;
  std::vector<Explanation::Product> products;
  std::vector<std::string> assumptions;
  Register floor_bytes = 0;
  std::string dot;
  std::vector<Listing> listings;
};

/// One way to compute a graph.
struct Program {
  std::vector<Parameter> parameters;
  std::vector<HostInstruction> code;
  std::vector<Guard> guards;
  std::vector<Buffer> buffers;
  std::vector<Output> outputs;
  std::vector<Kernel> kernels;
  std::vector<Step> steps;
  Register workspace_bytes = 0;
  uint32_t semaphore_slots = 0;
  bool draws_random = false;
  std::vector<std::string> errors;  ///< For each value of the error flag, from 1 on.
  Report report;

  bool is_alias(size_t output) const {
    return buffers[outputs[output].place.buffer].kind == Buffer::Kind::Argument;
  }

  /// Whether some GPUs that run its code cannot hold one of its launches.
  bool needs_room() const;
};

/// What a block may have on every GPU since sm_80. Some have more than later ones do.
inline constexpr int kPortableSharedBytes = 99 * 1024;

struct PlanData {
  std::string name;
  Target target{"cpu"};
  std::string machine;  ///< For a CPU: the processor and features that the code assumes.
  std::vector<InputInfo> inputs;
  std::vector<std::string> output_names;
  std::string graph_text;
  /// The best, then perhaps a fallback without cooperative launches and clusters.
  std::vector<Program> programs;
};

/// Whether every position and register in it exists, so that a call stays within bounds.
bool is_well_formed(const PlanData& plan);

}  // namespace polywell::runtime
