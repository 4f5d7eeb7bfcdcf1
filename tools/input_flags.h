#pragma once

#include <set>

#include "formats/tensor_files.h"
#include "tools/workload.h"

namespace polywell::tools {

/// Where the inputs came from, for an output that goes back there.
struct InputOrigins {
  struct Origin {
    std::string file;
    std::string key;
  };

  std::map<std::string, Origin> of_input;
  std::set<std::string> files;  ///< With every shard of a checkpoint, whether it was read or not.
};

struct GivenInputs {
  NamedTensors tensors;
  InputOrigins origins;
};

/// The tensors that the values of `--input` name. Also settles the workload's sizes.
GivenInputs read_inputs(Workload& workload, const Sizes& sizes,
                        const std::vector<std::string>& flags);

}  // namespace polywell::tools
