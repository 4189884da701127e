// Reads a program or a library without running it.
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "common/base/fd.h"
#include "common/base/mapping.h"

namespace muster::keeper {

// A file that may be anything. What lies outside it reads as zeros.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path) {
    const Fd file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat status {};
    if (file && fstat(file.get(), &status) == 0)
      mapping_ = Mapping(file.get(), status.st_size, PROT_READ);
  }

  std::string_view bytes() const { return {mapping_.data(), mapping_.size()}; }
  // Among its constants, which lie beside the code only where that is in the first segment.
  bool Has(std::string_view text) const {
    return std::ranges::any_of(Segments(), [&](const Elf64_Phdr& segment) {
      if (segment.p_type != PT_LOAD || (segment.p_flags != PF_R && segment.p_offset != 0))
        return false;
      const std::string_view part =
          bytes().substr(std::min<uint64_t>(segment.p_offset, mapping_.size()), segment.p_filesz);
      return memmem(part.data(), part.size(), text.data(), text.size()) != nullptr;
    });
  }

  // The strings under a tag of the dynamic section.
  std::vector<std::string> Dynamic(int64_t tag) const {
    std::vector<uint64_t> offsets;
    uint64_t table = 0;
    for (const Elf64_Phdr& segment : Segments()) {
      for (uint64_t at = 0; segment.p_type == PT_DYNAMIC && at < segment.p_filesz;
           at += sizeof(Elf64_Dyn)) {
        const auto entry = Read<Elf64_Dyn>(segment.p_offset + at);
        if (entry.d_tag == DT_NULL) break;
        if (entry.d_tag == DT_STRTAB) table = OffsetOf(entry.d_un.d_ptr);
        if (entry.d_tag == tag) offsets.push_back(entry.d_un.d_val);
      }
    }
    std::vector<std::string> strings;
    strings.reserve(offsets.size());
    for (const uint64_t offset : offsets) strings.emplace_back(StringAt(table + offset));
    return strings;
  }

  bool is_static() const {
    return std::ranges::count(Segments(), Elf64_Word{PT_INTERP}, &Elf64_Phdr::p_type) == 0;
  }

  // The address and size of its writable data. Addresses count from where it is loaded.
  std::pair<uint64_t, uint64_t> Variables() const {
    std::pair<uint64_t, uint64_t> last;
    for (const Elf64_Phdr& segment : Segments()) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
        last = {segment.p_vaddr, segment.p_memsz};
    }
    return last;
  }

  // 0 for a symbol that it does not export.
  uint64_t AddressOf(std::string_view name) const {
    const auto header = Read<Elf64_Ehdr>(0);
    const auto section = [&](uint64_t index) {
      return Read<Elf64_Shdr>(header.e_shoff + index * sizeof(Elf64_Shdr));
    };
    for (size_t index = 0; index < header.e_shnum; ++index) {
      const Elf64_Shdr table = section(index);
      if (table.sh_type != SHT_DYNSYM) continue;
      const uint64_t names = section(table.sh_link).sh_offset;
      for (uint64_t at = 0; at < std::min(table.sh_size, mapping_.size());
           at += sizeof(Elf64_Sym)) {
        const auto symbol = Read<Elf64_Sym>(table.sh_offset + at);
        if (StringAt(names + symbol.st_name) == name) return symbol.st_value;
      }
    }
    return 0;
  }

 private:
  std::string_view StringAt(uint64_t offset) const {
    const std::string_view rest = bytes().substr(std::min<uint64_t>(offset, mapping_.size()));
    return rest.substr(0, rest.find('\0'));
  }

  template <class T>
  T Read(uint64_t offset) const {
    T value{};
    if (offset < mapping_.size())
      bytes().copy(reinterpret_cast<char*>(&value), sizeof value, offset);
    return value;
  }

  std::vector<Elf64_Phdr> Segments() const {
    const auto header = Read<Elf64_Ehdr>(0);
    std::vector<Elf64_Phdr> segments(header.e_ident[EI_CLASS] == ELFCLASS64 ? header.e_phnum : 0);
    for (size_t index = 0; index < segments.size(); ++index)
      segments[index] = Read<Elf64_Phdr>(header.e_phoff + index * sizeof(Elf64_Phdr));
    return segments;
  }

  uint64_t OffsetOf(uint64_t address) const {
    for (const Elf64_Phdr& segment : Segments()) {
      if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
        return address - segment.p_vaddr + segment.p_offset;
    }
    return 0;
  }

  Mapping mapping_;
};

}  // namespace muster::keeper
