#pragma once

namespace polywell::runtime {

/// Names a scope on a profiler's timeline, through NVTX. Without a profiler it costs two calls.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();
};

}  // namespace polywell::runtime
