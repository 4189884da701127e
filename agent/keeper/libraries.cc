#include "agent/keeper/libraries.h"

#include <filesystem>
#include <sstream>

#include "agent/keeper/account.h"
#include "common/base/codec.h"

namespace muster::keeper {
namespace {

// The file that ldconfig writes. Its entries name strings by their distance from its header, and
// of those for one library the loader takes the first.
std::string PathInLoadersCache(const std::string& library) {
  constexpr size_t kHeaderBytes = 48;
  constexpr std::string_view kMagic = "glibc-ld.so.cache1.1";
  const ElfFile file("/etc/ld.so.cache");
  const std::string_view cache =
      file.bytes().substr(std::min(file.bytes().find(kMagic), file.bytes().size()));
  if (cache.size() < kHeaderBytes) return "";
  const auto text_at = [&](uint32_t offset) {
    const std::string_view rest = cache.substr(std::min<size_t>(offset, cache.size()));
    return rest.substr(0, rest.find('\0'));
  };
  Decoder entries(cache.substr(kHeaderBytes));
  for (auto left = Decoder(cache.substr(kMagic.size())).Take<uint32_t>(); left > 0 && entries.ok();
       --left) {
    entries.Take<uint32_t>();  // Its architecture.
    const auto name = entries.Take<uint32_t>();
    const auto path = entries.Take<uint32_t>();
    entries.TakeRaw(12);
    if (text_at(name) == library) return std::string(text_at(path));
  }
  return "";
}

}  // namespace

std::vector<std::string> SearchPathOf(const ElfFile& file, const std::string& path,
                                      const std::string& library_path) {
  std::vector<std::string> lists = file.Dynamic(DT_RPATH);
  lists.push_back(library_path);
  for (const std::string& list : file.Dynamic(DT_RUNPATH)) lists.push_back(list);
  std::vector<std::string> directories;
  for (const std::string& list : lists) {
    std::istringstream items(list);
    for (std::string item; std::getline(items, item, ':');) {
      const size_t origin = item.starts_with("$ORIGIN") ? 7 : item.starts_with("${ORIGIN}") ? 9 : 0;
      std::error_code ignored;
      if (origin > 0)
        item.replace(0, origin, std::filesystem::canonical(path, ignored).parent_path());
      directories.push_back(item);
    }
  }
  return directories;
}

std::string DirectoryAmong(const std::vector<std::string>& search_path,
                           const std::string& library) {
  const auto found = std::ranges::find_if(search_path, [&](const std::string& directory) {
    return Access((directory + "/" + library).c_str(), F_OK) == 0;
  });
  return found == search_path.end() ? "" : *found;
}

std::string DirectoryOfLibrary(const std::string& library,
                               const std::vector<std::string>& search_path) {
  if (std::string near = DirectoryAmong(search_path, library); !near.empty()) return near;
  const std::filesystem::path cached = PathInLoadersCache(library);
  if (!cached.empty()) return cached.parent_path();
  return DirectoryAmong(
      {"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"}, library);
}

}  // namespace muster::keeper
