#include "tools/npz.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <memory>

#include "formats/npy.h"
#include "support/error.h"
#include "support/scope_exit.h"

namespace polywell::tools {
namespace {

constexpr std::string_view kExtension = ".npy";
constexpr size_t kPieceBytes = 1 << 20;  // minizip counts in 32 bits.

/// Memory in the part of a file, for minizip to read `bytes` or to write `written`.
struct MemoryFile {
  std::string_view bytes;
  std::string written;
  uint64_t position = 0;

  static MemoryFile& of(void* opaque) { return *static_cast<MemoryFile*>(opaque); }

  static uLong read(void* opaque, void* /*stream*/, void* to, uLong count) {
    MemoryFile& file = of(opaque);
    if (file.position >= file.bytes.size()) return 0;
    count = file.bytes.copy(static_cast<char*>(to), count, file.position);
    file.position += count;
    return count;
  }

  static uLong write(void* opaque, void* /*stream*/, const void* from, uLong count) {
    MemoryFile& file = of(opaque);
    file.bytes = file.written.replace(file.position, count, static_cast<const char*>(from), count);
    file.position += count;
    return count;
  }

  static long seek(void* opaque, void* /*stream*/, ZPOS64_T offset, int origin) {
    MemoryFile& file = of(opaque);
    file.position = offset + (origin == ZLIB_FILEFUNC_SEEK_CUR   ? file.position
                              : origin == ZLIB_FILEFUNC_SEEK_END ? file.bytes.size()
                                                                 : 0);
    return 0;
  }

  zlib_filefunc64_def functions() {
    return {.zopen64_file = [](void* opaque, const void*, int) { return opaque; },
            .zread_file = read,
            .zwrite_file = write,
            .ztell64_file = [](void* opaque, void*) -> ZPOS64_T { return of(opaque).position; },
            .zseek64_file = seek,
            .zclose_file = [](void*, void*) { return 0; },
            // Asked after a short read, which would otherwise count as zeros.
            .zerror_file = [](void*, void*) { return 1; },
            .opaque = this};
  }
};

class Archive {
 public:
  struct Member {
    std::string name;
    unz64_file_pos position{};
    unz_file_info64 info{};
  };

  explicit Archive(std::string_view bytes) : file_{bytes} {
    zlib_filefunc64_def functions = file_.functions();
    zip_ = unzOpen2_64("", &functions);
    if (zip_ == nullptr) fail("the zip archive is truncated or damaged");
  }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;
  ~Archive() { unzClose(zip_); }

  std::vector<Member> members() const {
    unz_global_info64 directory{};
    check(unzGetGlobalInfo64(zip_, &directory));
    std::vector<Member> members;
    std::string name(UINT16_MAX + 1, '\0');
    for (uint64_t k = 0; k < directory.number_entry; ++k) {
      check(k == 0 ? unzGoToFirstFile(zip_) : unzGoToNextFile(zip_));
      Member& member = members.emplace_back();
      check(unzGetCurrentFileInfo64(zip_, &member.info, name.data(), name.size(), nullptr, 0,
                                    nullptr, 0));
      check(unzGetFilePos64(zip_, &member.position));
      member.name = name.substr(0, name.find('\0'));
    }
    return members;
  }

  /// It grows with what is really there, whatever size the archive claims.
  std::string contents(const Member& member) const {
    const uLong method = member.info.compression_method;
    if ((member.info.flag & 1) != 0) fail("it is encrypted");
    if (method != 0 && method != Z_DEFLATED) fail("its compression is not one that NumPy writes");
    check(unzGoToFilePos64(zip_, &member.position));
    const int opened = unzOpenCurrentFile(zip_);
    // Debian 12's minizip ignores the 64-bit fields, which NumPy uses from 2 GiB on.
    if (member.info.uncompressed_size == UINT32_MAX ||
        (opened != UNZ_OK && file_.bytes.size() > INT32_MAX)) {
      fail(
          "this build's minizip reads only the first 2 GiB of an archive; use .safetensors or "
          ".npy");
    }
    check(opened);
    std::string bytes;
    while (bytes.size() < member.info.uncompressed_size) {
      const size_t start = bytes.size();
      const size_t piece = std::min<uint64_t>(member.info.uncompressed_size - start, kPieceBytes);
      bytes.resize(start + piece);
      const int count = unzReadCurrentFile(zip_, &bytes[start], piece);
      check(count == static_cast<int>(piece) ? UNZ_OK : UNZ_BADZIPFILE);
    }
    check(unzCloseCurrentFile(zip_));
    return bytes;
  }

 private:
  static void check(int result) {
    if (result == UNZ_CRCERROR) fail("the zip archive is damaged: a checksum differs");
    if (result != UNZ_OK) fail("the zip archive is damaged");
  }

  MemoryFile file_;
  unzFile zip_ = nullptr;
};

void add_member(zipFile zip, const std::string& name, std::string_view contents, int method) {
  constexpr int kMemoryLevel = 8;
  constexpr uLong kNameIsUtf8 = 1 << 11;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  bool is_well = zipOpenNewFileInZip4_64(zip, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr,
                                         method, Z_DEFAULT_COMPRESSION, /*raw=*/0, -MAX_WBITS,
                                         kMemoryLevel, Z_DEFAULT_STRATEGY, nullptr, 0, 0,
                                         kNameIsUtf8, contents.size() > INT32_MAX) == ZIP_OK;
  for (size_t start = 0; is_well && start < contents.size(); start += kPieceBytes) {
    const std::string_view piece = contents.substr(start, kPieceBytes);
    is_well = zipWriteInFileInZip(zip, piece.data(), piece.size()) == ZIP_OK;
  }
  if (!is_well || zipCloseFileInZip(zip) != ZIP_OK) fail("cannot add {} to the archive", name);
}

/// Empty for a member that is no array.
std::string tensor_name(const std::string& member) {
  return member.ends_with(kExtension) ? member.substr(0, member.size() - kExtension.size()) : "";
}

}  // namespace

ListedTensors list_npz(std::string_view bytes) {
  const auto archive = std::make_shared<Archive>(bytes);
  ListedTensors tensors;
  for (const Archive::Member& member : archive->members()) {
    if (member.name.ends_with("/data.pkl")) {
      fail("this is from torch.save, and holds pickled code; save it as .safetensors");
    }
    if (const std::string name = tensor_name(member.name); !name.empty()) {
      tensors[name] = [archive, member] { return decode_npy(archive->contents(member)); };
    }
  }
  return tensors;
}

std::string encode_npz(const NamedTensors& tensors, std::string_view old) {
  MemoryFile file;
  {
    zlib_filefunc64_def functions = file.functions();
    zipFile zip = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
    if (zip == nullptr) throw std::bad_alloc();
    const ScopeExit closer([&] { zipClose(zip, nullptr); });
    if (!old.empty()) {
      const Archive archive(old);
      for (const Archive::Member& member : archive.members()) {
        if (tensors.contains(tensor_name(member.name))) continue;
        add_member(zip, member.name, archive.contents(member),
                   static_cast<int>(member.info.compression_method));
      }
    }
    for (const auto& [name, tensor] : tensors) {
      add_member(zip, name + std::string(kExtension), encode_npy(tensor), /*method=*/0);
    }
  }
  return std::move(file.written);
}

}  // namespace polywell::tools
