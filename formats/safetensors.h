#pragma once

// Hugging Face's file of named tensors, and the index of a checkpoint that is split into several.

#include "formats/elements.h"
#include "support/file_batch.h"

namespace polywell::formats {

ListedTensors list_safetensors(std::string_view bytes);

/// The metadata and the tensors of the file `old` are kept, unless a tensor takes their place.
void encode_safetensors(const NamedTensors& tensors, std::string_view old, const Sink& sink);

/// From a model.safetensors.index.json: the name of the file that holds each tensor.
std::map<std::string, std::string> decode_shard_index(std::string_view text);

}  // namespace polywell::formats
