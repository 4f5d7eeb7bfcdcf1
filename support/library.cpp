#include "support/library.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdint>

#include "support/files.h"
#include "support/hash.h"

namespace polywell {
namespace {

const char kAnchor = 0;

/// Stores the linker's build ID, if `object` is the one that holds this code.
int read_build_note(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t anchor = reinterpret_cast<uintptr_t>(&kAnchor) - object->dlpi_addr;
  const auto holds_anchor = [&](const auto& segment) {
    return segment.p_type == PT_LOAD && anchor - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_anchor)) return 0;
  const auto padded = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const char* next = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    for (const char* end = next + segment.p_memsz; next + sizeof(ElfW(Nhdr)) <= end;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(next);
      const char* contents = next + sizeof *note + padded(note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID) {
        static_cast<std::string*>(result)->assign(contents, note->n_descsz);
      }
      next = contents + padded(note->n_descsz);
    }
  }
  return 1;
}

}  // namespace

Library::Library(std::span<const std::string> candidates) {
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    const char* reason = dlerror();
    if (failure_.empty() && reason != nullptr) failure_ = reason;
  }
}

Library Library::bundled(const std::string& file) {
  const std::string folder = own_folder();
  const std::string candidates[] = {folder + file, folder + "../lib/" + file, file};
  return Library(candidates);
}

void* Library::symbol(const char* name) const {
  return handle_ != nullptr ? dlsym(handle_, name) : nullptr;
}

std::string file_holding(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

std::string own_folder() { return folder_of(file_holding(&kAnchor)); }

const std::string& build_id() {
  static const auto* id = [] {
    std::string note;
    dl_iterate_phdr(read_build_note, &note);
    return new std::string(
        fingerprint(note.empty() ? read_file(file_holding(&kAnchor)) : note).hex());
  }();
  return *id;
}

}  // namespace polywell
