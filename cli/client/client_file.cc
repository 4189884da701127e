#include "cli/client/client_file.h"

#include <unistd.h>

#include <filesystem>

#include "common/base/posix.h"
#include "common/check.h"
#include "common/spec/builder.h"
#include "common/spec/words.h"

namespace muster::cli {
namespace {

absl::Status ReadSetting(const std::filesystem::path& path, const std::string& line,
                         ConnectionFlags& read) {
  const spec::Setting setting(line);
  const std::string name = spec::Lower(spec::Trim(setting.name));
  const absl::StatusOr<std::vector<std::string>> words = spec::SplitCommand(setting.value);
  if (!words.ok()) return words.status();
  if ((name != "controller" && name != "certs") || words->empty())
    return spec::Invalid("a line must read 'controller = ADDRESS' or 'certs = DIRECTORY'");
  std::string& value = name == "certs" ? read.certs : read.controller;
  if (!value.empty()) return spec::Invalid(name, " is given twice");
  if (name == "controller") {
    for (const std::string& word : *words)
      value += word;  // A list may have blanks after its commas.
    std::erase(value, ' ');
    return ParseAddresses(value).status();
  }
  if (words->size() > 1) return spec::Invalid("a directory with blanks in its name needs quotes");
  const std::string& directory = words->front();
  value = directory.starts_with("~/") ? Cat(GetEnv("HOME"), directory.substr(1))
                                      : (path.parent_path() / directory).string();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ConnectionFlags> WithClientFiles(ConnectionFlags flags) {
  const std::string own = GetEnv("XDG_CONFIG_HOME").empty()
                              ? Cat(GetEnv("HOME"), "/.config")
                              : std::string(GetEnv("XDG_CONFIG_HOME"));
  if (flags.certs.empty()) flags.certs = GetEnv("MUSTER_CERTS");
  for (const std::string& path :
       {own + "/muster/client.conf", std::string("/etc/muster/client.conf")}) {
    if (access(path.c_str(), F_OK) != 0) continue;
    const absl::StatusOr<spec::UserFile> file = spec::ReadUserFile(path);
    if (!file.ok()) return file.status();
    ConnectionFlags read;
    MUSTER_RETURN_IF_ERROR(
        spec::ForEachLine(*file, spec::Comments::kWholeLines,
                          [&](const std::string& line) { return ReadSetting(path, line, read); }));
    if (flags.controller.empty()) flags.controller = read.controller;
    if (flags.certs.empty() && !flags.insecure) flags.certs = read.certs;
  }
  return flags;
}

}  // namespace muster::cli
