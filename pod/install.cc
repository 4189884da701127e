#include "pod/install.h"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>

#include "common/base/posix.h"

namespace muster::pod {
namespace {

namespace fs = std::filesystem;

// What ldd would print. Empty if that fails.
std::string ListLibraries(const std::string& program) {
  std::optional<FdPair> pipe = MakePipe();
  const pid_t pid = pipe ? fork() : -1;
  if (pid < 0) return "";
  if (pid == 0) {
    dup2(pipe->second.get(), STDOUT_FILENO);
    setenv("LD_TRACE_LOADED_OBJECTS", "1", /*replace=*/1);
    _exit(Become({program}));
  }
  pipe->second.Reset();
  std::string list;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(pipe->first.get(), buffer.data(), buffer.size())) > 0;)
    list.append(buffer.data(), count);
  waitpid(pid, nullptr, 0);
  return list;
}

// The source of each file. A line is "NAME => PATH (ADDRESS)", or "PATH (ADDRESS)" for the loader.
std::map<std::string, std::string> LibrariesOf(const std::string& program, const Tools& tools) {
  std::map<std::string, std::string> sources;
  std::istringstream lines(ListLibraries(program));
  for (std::string line; std::getline(lines, line);) {
    std::string name;
    std::string arrow;
    std::string path;
    std::istringstream(line) >> name >> arrow >> path;
    if (name.starts_with('/')) {
      sources[tools.loader()] = name;
    } else if (arrow == "=>") {
      sources[tools.lib() + "/" + name] = path;
    }
  }
  return sources;
}

std::error_code Copy(const fs::path& source, const fs::path& target) {
  std::error_code error;
  fs::create_directories(target.parent_path(), error);
  if (!error) fs::remove(target, error);
  if (!error) fs::copy_file(source, target, error);
  if (!error) fs::permissions(target, fs::perms{0755}, error);
  return error;
}

// A package manager fails if it cannot replace a file, and those that the tools cover are mounts.
constexpr std::pair<const char*, const char*> kPackagersSettings[] = {
    {"/dpkg.cfg", "path-exclude=/usr/bin/ssh\npath-exclude=/usr/sbin/sshd\n"},
    {"/rpm-macros", "%_netsharedpath /usr/bin/ssh:/usr/sbin/sshd\n"}};

int Write(const std::string& path, std::string_view text) {
  unlink(path.c_str());
  if (WriteNewFile(path, text, 0644)) return 0;
  return Fail("cannot write " + path + ": " + ErrorText(errno));
}

}  // namespace

int Install(const Tools& tools, std::span<const std::string> variables) {
  if (access(tools.variables().c_str(), F_OK) == 0) return 0;
  umask(022);  // The user's container may run as anyone.
  const std::string own = OwnDirectory();
  const std::string muster = own + "/../../bin/muster";
  std::map<std::string, std::string> sources = LibrariesOf(muster, tools);
  if (!sources.contains(tools.loader())) return Fail("cannot find the libraries of " + muster);
  sources[tools.command_line()] = muster;
  sources[tools.bin() + "/muster"] = own + "/muster-pod";
  for (const char* name : {"/muster-keeper", "/muster-gateway", "/muster-sampler", "/libpmix.so.2"})
    sources[tools.libexec() + name] = own + name;
  for (const auto& [target, source] : sources) {
    if (const std::error_code error = Copy(source, target))
      return Fail(std::string("cannot copy ").append(source).append(" to ").append(target) + ": " +
                  error.message());
  }
  // The kubelet mounts single files, and these links are files like any other.
  for (const char* name : {"/launch", "/mpiexec", "/mpirun", "/ssh", "/sshd"}) {
    const std::string path = tools.bin() + name;
    unlink(path.c_str());
    if (link((tools.bin() + "/muster").c_str(), path.c_str()) != 0)
      return Fail("cannot make " + path + ": " + ErrorText(errno));
  }
  for (const auto& [name, text] : kPackagersSettings) {
    if (Write(tools.root + name, text) != 0) return 1;
  }
  std::string lines;
  for (const std::string& variable : variables) lines.append(variable).append("\n");
  return Write(tools.variables(), lines);
}

}  // namespace muster::pod
