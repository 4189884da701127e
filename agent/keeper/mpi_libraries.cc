#include "agent/keeper/mpi_libraries.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <sstream>
#include <vector>

#include "agent/keeper/account.h"
#include "common/base/mapping.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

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
    for (const uint64_t offset : offsets) {
      const std::string_view rest =
          bytes().substr(std::min<uint64_t>(table + offset, mapping_.size()));
      strings.emplace_back(rest.substr(0, rest.find('\0')));
    }
    return strings;
  }

 private:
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

bool IsMpiLibrary(std::string_view name) {
  return name.starts_with("libmpi.") || name.starts_with("libmpi_") ||
         name.starts_with("libmpich") || name.starts_with("libmpifort");
}

void AddDirectories(const std::vector<std::string>& lists, const std::string& program,
                    std::vector<std::string>& directories) {
  for (const std::string& list : lists) {
    std::istringstream items(list);
    for (std::string item; std::getline(items, item, ':');) {
      const size_t origin = item.starts_with("$ORIGIN") ? 7 : item.starts_with("${ORIGIN}") ? 9 : 0;
      std::array<char, PATH_MAX> real{};
      if (origin > 0 && realpath(program.c_str(), real.data()) != nullptr)
        item.replace(0, origin, real.data(), std::strrchr(real.data(), '/') - real.data());
      directories.push_back(item);
    }
  }
}

// Open MPI's own copy of PMIx has renamed symbols. It is a plug-in, or else within its base
// library.
bool HasBundledPmix(const std::string& directory) {
  if (Access((directory + "/openmpi/mca_pmix_pmix3x.so").c_str(), F_OK) == 0) return true;
  return Access((directory + "/openmpi/mca_pmix_ext3x.so").c_str(), F_OK) != 0 &&
         ElfFile(directory + "/libopen-pal.so.40").Has("OPAL_MCA_PMIX3X_");
}

}  // namespace

ProgramKind ExamineProgram(const std::string& path, const std::string& library_path) {
  const ElfFile program(path);
  if (!program.bytes().starts_with(ELFMAG)) return {};
  const std::vector<std::string> needed = program.Dynamic(DT_NEEDED);
  const auto brings_pmix = [](const std::string& name) {
    return IsMpiLibrary(name) || name.starts_with("libpmix.");
  };
  // A PMIx client that was linked in statically names the variable by which it finds its server.
  if (std::ranges::none_of(needed, brings_pmix) && program.Has("PMIX_SERVER_URI"))
    return {.is_binary = true, .needs_gateway = true};

  ProgramKind kind{.is_binary = true};
  if (const auto mpi = std::ranges::find_if(needed, IsMpiLibrary); mpi != needed.end())
    kind.mpi_library = *mpi;
  if (!kind.mpi_library.empty() && !kind.mpi_library.ends_with(".so.40")) return kind;
  // In the loader's order. An interpreter names no MPI library, but may be installed beside one.
  std::vector<std::string> directories;
  AddDirectories(program.Dynamic(DT_RPATH), path, directories);
  if (!kind.mpi_library.empty()) AddDirectories({library_path}, path, directories);
  AddDirectories(program.Dynamic(DT_RUNPATH), path, directories);
  if (!kind.mpi_library.empty())
    AddDirectories({"/usr/local/lib:/usr/local/lib64:/usr/lib64:/usr/lib"}, path, directories);
  const auto home = std::ranges::find_if(directories, [](const std::string& each) {
    return Access((each + "/libmpi.so.40").c_str(), F_OK) == 0;
  });
  kind.needs_gateway = home != directories.end() && HasBundledPmix(*home);
  return kind;
}

std::string LoadedMpiLibrary(pid_t pid) {
  constexpr size_t kMaxProcesses = 32;
  std::vector<pid_t> processes = {pid};
  for (size_t next = 0; next < std::min(processes.size(), kMaxProcesses); ++next) {
    const std::string id = std::to_string(processes[next]);
    const std::string directory = "/proc/" + id;
    // The ranks of a launcher within are its own to serve.
    const std::string name = ReadFile(directory + "/comm").value_or("");
    if (name == "muster\n" || name.starts_with("mpirun") || name.starts_with("mpiexec")) continue;
    std::istringstream maps(ReadFile(directory + "/maps").value_or(""));
    for (std::string line; std::getline(maps, line);) {
      const size_t slash = line.rfind('/');
      if (slash != std::string::npos && IsMpiLibrary(std::string_view(line).substr(slash + 1)))
        return line.substr(line.find('/'));
    }
    std::istringstream children(
        ReadFile(std::string(directory).append("/task/").append(id).append("/children"))
            .value_or(""));
    for (pid_t child = 0; children >> child;) processes.push_back(child);
  }
  return "";
}

}  // namespace muster::keeper
