#include "runtime/cuda/error_flags.h"

#include <atomic>

#include "runtime/cuda/context.h"
#include "support/error.h"

namespace polywell::runtime {
namespace {

int32_t take_flag(int32_t& flag) {
  const std::atomic_ref word(flag);
  return word.load() == 0 ? 0 : word.exchange(0);
}

}  // namespace

int32_t* ErrorFlags::claim(uint64_t stream, const Messages& messages) {
  const std::scoped_lock lock(mutex_);
  for (const uint64_t owner : {stream, kCaptured}) {
    const auto known = stream == kCaptured ? flags_.end() : flags_.find({owner, messages});
    const int32_t value = known == flags_.end() ? 0 : take_flag(*known->second);
    if (value != 0) fail("in an earlier call: {}", error_message(*messages, value));
  }
  if (const auto known = flags_.find({stream, messages}); known != flags_.end()) {
    return known->second;
  }
  if (spare_.empty()) {
    constexpr size_t kFlagsPerPage = 1024;
    const OutsideCapture relaxed(driver_);
    void* page = nullptr;
    driver_.check(driver_.MemHostAlloc(&page, kFlagsPerPage * sizeof(int32_t),
                                       CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE),
                  "allocate error flags");
    for (int32_t& flag : std::span(static_cast<int32_t*>(page), kFlagsPerPage)) {
      flag = 0;
      spare_.push_back(&flag);
    }
  }
  int32_t* flag = flags_[{stream, messages}] = spare_.back();
  spare_.pop_back();
  return flag;
}

bool ErrorFlags::empty() {
  const std::scoped_lock lock(mutex_);
  return flags_.empty();
}

std::string ErrorFlags::take_errors(std::optional<uint64_t> stream) {
  std::string text;
  for (const auto& [key, flag] : flags_) {
    const auto& [owner, messages] = key;
    if (stream && owner != *stream && owner != kCaptured) continue;
    if (const int32_t value = take_flag(*flag)) {
      text += (text.empty() ? "" : "\n") + error_message(*messages, value);
    }
  }
  return text;
}

void ErrorFlags::report_earlier(std::optional<uint64_t> stream) {
  const std::scoped_lock lock(mutex_);
  if (const std::string text = take_errors(stream); !text.empty()) {
    fail("in an earlier call: {}", text);
  }
}

void ErrorFlags::report_matching(std::optional<uint64_t> stream) {
  const std::scoped_lock lock(mutex_);
  const std::string text = take_errors(stream);
  std::erase_if(flags_, [&](const auto& entry) {
    const auto& [owner, messages] = entry.first;
    const bool is_idle = owner != kCaptured && (!stream || owner == *stream);
    const bool is_unused = is_idle && messages.use_count() == 1;
    if (is_unused) spare_.push_back(entry.second);
    return is_unused;
  });
  if (!text.empty()) throw Error(text);
}

std::string error_message(std::span<const std::string> messages, int32_t flag) {
  ensure(flag >= 1 && static_cast<size_t>(flag) <= messages.size(),
         "a kernel set an unknown error");
  return messages[flag - 1];
}

}  // namespace polywell::runtime
