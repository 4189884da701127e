#include "agent/keeper/spill_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "agent/keeper/output_files.h"
#include "common/base/posix.h"

namespace muster::keeper {

std::optional<std::string> SpillFiles::MakeDirectory() {
  std::string reasons;
  for (const std::string& place : places_) {
    const std::string path = place + "/" + name_;
    // Another of the job's nodes may have made it, and in /var/tmp another user.
    if (mkdir(path.c_str(), 0700) == 0 || errno == EEXIST)
      directory_.Reset(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    struct stat status {};
    if (directory_ && fstat(directory_.get(), &status) == 0 && status.st_uid == geteuid()) {
      path_ = path;
      return std::nullopt;
    }
    reasons.append(reasons.empty() ? "" : ", nor in ").append(place).append(" (");
    reasons.append(directory_ ? "it is another user's" : ErrorText(errno)).append(")");
    directory_.Reset();
  }
  return "no directory can be made in " + reasons;
}

std::optional<std::string> SpillFiles::Write(const Output& output) {
  constexpr size_t kMaxOpenFiles = 16;
  if (auto reason = directory_ ? std::nullopt : MakeDirectory()) return reason;
  const std::string name =
      "rank." + std::to_string(output.rank) + (output.is_stderr ? ".err" : ".out");
  if (files_.size() == kMaxOpenFiles && !files_.contains(name)) Close();
  Fd& file = files_[name];
  if (!file)
    file.Reset(openat(directory_.get(), name.c_str(),
                      O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0600));
  while (written_ < output.bytes.size()) {
    const std::string_view rest = output.bytes.substr(written_);
    const ssize_t count = file ? write(file.get(), rest.data(), rest.size()) : -1;
    if (count < 0) return "cannot write " + path_ + "/" + name + ": " + ErrorText(errno);
    written_ += count;
  }
  written_ = 0;
  return std::nullopt;
}

std::optional<std::string> SpillFiles::Close() {
  for (auto& [name, file] : std::exchange(files_, {})) {
    if (!CloseWritten(file)) loss_ = "cannot write " + path_ + "/" + name + ": " + ErrorText(errno);
  }
  return loss_;
}

}  // namespace muster::keeper
