#include "agent/keeper/open_mpi_parameters.h"

#include <algorithm>
#include <cerrno>
#include <sstream>

#include "agent/keeper/account.h"
#include "common/base/posix.h"

namespace muster::keeper {
namespace {

constexpr const char* kSiteFile = "/openmpi-mca-params.conf";

// To Open MPI, a carriage return is part of a value.
std::string Stripped(std::string_view text) {
  constexpr std::string_view kBlanks = " \t";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kBlanks) + 1));
}

// Its lines replace what `parameters` has. Returns false if any is not plainly NAME = VALUE.
bool AddFile(const std::string& path, bool yields, OpenMpiParameters& parameters) {
  const std::optional<std::string> text = ReadSettingsFile(path);
  if (!text) return errno == ENOENT || errno == ENOTDIR;
  std::istringstream lines(*text);
  for (std::string line; std::getline(lines, line);) {
    line = Stripped(line);
    if (line.empty() || line == "\r" || line.starts_with('#')) continue;
    const size_t equals = line.find('=');
    const std::string name = Stripped(line.substr(0, equals));
    const auto is_plain = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
    if (equals == std::string::npos || !std::ranges::all_of(name, is_plain)) return false;
    parameters[name] = {Stripped(line.substr(equals + 1)), yields};
  }
  return true;
}

bool NamesFurtherFiles(std::string_view name) {
  return name.starts_with("mca_") && name.find("_file") != std::string_view::npos;
}

}  // namespace

std::string OpenMpiSiteDirectory(const ProgramKind& kind, const Environment& environment) {
  const std::string& libraries = kind.open_mpi_directory;
  const bool is_systems = libraries.starts_with("/usr/lib") || libraries.starts_with("/lib");
  std::vector<std::string> candidates = {libraries.empty() ? "" : libraries + "/../etc",
                                         environment.Get("MPI_SYSCONFIG"),
                                         is_systems ? "/etc/openmpi" : ""};
  if (const std::string* prefix = environment.Find("OPAL_PREFIX")) candidates = {*prefix + "/etc"};
  if (const std::string* named = environment.Find("OPAL_SYSCONFDIR")) candidates = {*named};
  for (const std::string& directory : candidates) {
    if (!directory.empty() && Access((directory + kSiteFile).c_str(), F_OK) == 0) return directory;
  }
  return "";
}

std::optional<OpenMpiParameters> ReadOpenMpiParameters(const ProgramKind& kind,
                                                       const Environment& environment) {
  constexpr std::string_view kPrefix = "OMPI_MCA_";
  const std::string site = OpenMpiSiteDirectory(kind, environment);
  const std::string home = environment.Get("HOME");
  OpenMpiParameters parameters;
  if (site.empty() || home.empty() || environment.Find("OPAL_DESTDIR") != nullptr ||
      !AddFile(site + kSiteFile, /*yields=*/true, parameters) ||
      !AddFile(home + "/.openmpi/mca-params.conf", /*yields=*/true, parameters))
    return std::nullopt;
  for (const auto& [name, value] : environment.all()) {
    if (name.starts_with(kPrefix)) parameters[name.substr(kPrefix.size())] = {value};
  }
  if (!AddFile(site + "/openmpi-mca-params-override.conf", /*yields=*/false, parameters) ||
      std::ranges::any_of(parameters, NamesFurtherFiles, &OpenMpiParameters::value_type::first))
    return std::nullopt;
  return parameters;
}

}  // namespace muster::keeper
