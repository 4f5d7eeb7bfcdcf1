// A kernel is one function with its constants, which calls only the C library and this one. So its
// ELF object needs little: its sections side by side, and the few relocations of PIC code.

#include "runtime/cpu/linker.h"

#include <elf.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <vector>

#include "support/error.h"
#include "support/library.h"

namespace polywell::runtime {
namespace {

#ifdef __x86_64__
constexpr bool kLinksItself = true;
#else
constexpr bool kLinksItself = false;
#endif

std::string own_file() { return file_holding(&kLinksItself); }

/// The way to a function that may be further than 2 GB: a jump through the address beside it.
struct Stub {
  uint8_t jump[8] = {0xff, 0x25, 0x02};
  uintptr_t target = 0;
};

class Linker {
 public:
  Linker(std::string_view object, const std::string& name) : object_(object), name_(name) {
    const auto header = read<Elf64_Ehdr>(0);
    require(object.starts_with(ELFMAG) && header.e_type == ET_REL && header.e_machine == EM_X86_64,
            "it is no object file for x86-64");
    sections_ = read_all<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_SYMTAB) continue;
      symbols_ = read_all<Elf64_Sym>(section.sh_offset, section.sh_size);
      require(section.sh_link < sections_.size(), "its symbols have no names");
      names_ = bytes(sections_[section.sh_link].sh_offset, sections_[section.sh_link].sh_size);
    }
  }

  LoadedCode link() {
    const size_t size = lay_out();
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "there is no memory for it");
    LoadedCode code{.owner = {memory, [size](void* own) { munmap(own, size); }}};
    image_ = static_cast<std::byte*>(memory);
    for (const auto& [index, place] : places_) {
      const std::string_view contents = bytes(sections_[index].sh_offset, sections_[index].sh_size);
      std::memcpy(image_ + place, contents.data(), contents.size());
    }
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_RELA || !places_.contains(section.sh_info)) continue;
      for (const auto& each : read_all<Elf64_Rela>(section.sh_offset, section.sh_size)) {
        relocate(section.sh_info, each);
      }
    }
    require(mprotect(memory, size, PROT_READ | PROT_EXEC) == 0, "the system forbids running it");
    for (const Elf64_Sym& symbol : symbols_) {
      const bool is_entry = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && name_of(symbol) == name_;
      if (is_entry) code.entry = reinterpret_cast<CpuEntry>(address_of(symbol));
    }
    require(code.entry != nullptr, "it has no function of that name");
    return code;
  }

 private:
  void require(bool holds, std::string_view otherwise) const {
    if (!holds) fail("cannot load the kernel {}: {}", name_, otherwise);
  }

  std::string_view bytes(uint64_t offset, uint64_t size) const {
    require(offset <= object_.size() && size <= object_.size() - offset, "it is truncated");
    return object_.substr(offset, size);
  }

  template <class Record>
  Record read(uint64_t offset) const {
    Record record;
    bytes(offset, sizeof record).copy(reinterpret_cast<char*>(&record), sizeof record);
    return record;
  }

  template <class Record>
  std::vector<Record> read_all(uint64_t offset, uint64_t size) const {
    std::vector<Record> records;
    for (uint64_t done = 0; done < size; done += sizeof(Record)) {
      records.push_back(read<Record>(offset + done));
    }
    return records;
  }

  std::string name_of(const Elf64_Sym& symbol) const {
    require(symbol.st_name < names_.size(), "a symbol has no name");
    const std::string_view rest = names_.substr(symbol.st_name);
    return std::string(rest.substr(0, rest.find('\0')));
  }

  /// A stub for each symbol, then the sections of code and constants. Returns the bytes of all.
  size_t lay_out() {
    constexpr size_t kPage = 4096;
    size_t end = (symbols_.size() + 1) * sizeof(Stub);
    for (size_t index = 0; index < sections_.size(); ++index) {
      const Elf64_Shdr& section = sections_[index];
      if (section.sh_type != SHT_PROGBITS || (section.sh_flags & SHF_ALLOC) == 0) continue;
      const size_t alignment = std::max<size_t>(section.sh_addralign, 1);
      require(alignment <= kPage, "a section is aligned beyond a page");
      places_[index] = (end + alignment - 1) / alignment * alignment;
      end = places_[index] + bytes(section.sh_offset, section.sh_size).size();
    }
    return end;
  }

  uintptr_t address_of(const Elf64_Sym& symbol) const {
    if (symbol.st_shndx != SHN_UNDEF) {
      require(places_.contains(symbol.st_shndx), "a symbol lies outside its code and constants");
      return reinterpret_cast<uintptr_t>(image_) + places_.at(symbol.st_shndx) + symbol.st_value;
    }
    // A search from this library also covers the C library, which it depends on.
    static const Library& own = *new Library(std::vector{own_file()});
    auto* function = own.find<void()>(name_of(symbol).c_str());
    require(function != nullptr, "it calls " + name_of(symbol) + ", which this machine lacks");
    return reinterpret_cast<uintptr_t>(function);
  }

  void relocate(size_t section, const Elf64_Rela& relocation) const {
    const size_t index = ELF64_R_SYM(relocation.r_info), type = ELF64_R_TYPE(relocation.r_info);
    require(index < symbols_.size(), "a relocation has no symbol");
    const auto* stub =
        new (image_ + index * sizeof(Stub)) Stub{.target = address_of(symbols_[index])};
    std::byte* place = image_ + places_.at(section) + relocation.r_offset;
    const auto put = [&](auto value) {
      const size_t size = sections_[section].sh_size;
      require(size >= sizeof value && relocation.r_offset <= size - sizeof value,
              "a relocation lies outside its section");
      std::memcpy(place, &value, sizeof value);
    };
    const auto put_distance = [&](uintptr_t to) {
      put(static_cast<uint32_t>(to + relocation.r_addend - reinterpret_cast<uintptr_t>(place)));
    };
    switch (type) {
      case R_X86_64_64: return put(stub->target + relocation.r_addend);
      case R_X86_64_PC32:
      case R_X86_64_PLT32: {
        const bool is_far = symbols_[index].st_shndx == SHN_UNDEF;
        return put_distance(is_far ? reinterpret_cast<uintptr_t>(stub) : stub->target);
      }
      case R_X86_64_GOTPCREL:
      case R_X86_64_GOTPCRELX:
      case R_X86_64_REX_GOTPCRELX: return put_distance(reinterpret_cast<uintptr_t>(&stub->target));
      default: require(false, fmt::format("it has a relocation of the unknown type {}", type));
    }
  }

  std::string_view object_;
  const std::string& name_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
  std::string_view names_;
  std::map<size_t, size_t> places_;  ///< Of the loaded sections, by their index.
  std::byte* image_ = nullptr;
};

}  // namespace

LoadedCode link_kernel(const std::string& object, const std::string& name) {
  return kLinksItself ? Linker(object, name).link() : llvm_module().load(object, name, own_file());
}

}  // namespace polywell::runtime
