// The commands of `muster`, after their command lines have been read.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/remote/ssh_flags.h"
#include "common/program/settings.h"

namespace muster::cli {

// Those that return an int pass on a job's exit status.

// run.cc. `command` is what the user has typed to get here.
int Run(const std::string& command, std::span<const std::string> words);
int Submit(std::span<const std::string> words);

// singleton.cc
absl::Status RelayForSingleton(uint16_t port);

// cli/doctor/. The other two are what it runs on the hosts.
int Doctor(std::span<const std::string> words);
absl::Status ExamineHost(const std::string& directory, const std::vector<std::string>& argv);
absl::Status MeetOtherHosts();

// links.cc
absl::Status MakeLinks(const std::string& directory);

// job_commands.cc
// Waits for all, and returns the status of the first in the list that has failed.
int Wait(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids);
int Attach(const ConnectionFlags& flags, uint64_t job_id, bool with_stdin);
absl::Status Logs(const ConnectionFlags& flags, uint64_t job_id, bool follow);
// Without `signal`, ends the jobs.
int Kill(const ConnectionFlags& flags, std::vector<uint64_t> job_ids, const std::string& signal);
int Release(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids);
int Remove(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids);
absl::Status SetConnected(const ConnectionFlags& flags, const std::vector<uint64_t>& job_ids,
                          bool connected);

// diagnosis_commands.cc
absl::Status Why(const ConnectionFlags& flags, uint64_t job_id, bool json);
absl::Status Trace(const ConnectionFlags& flags, uint64_t job_id);

// name_commands.cc
absl::Status Publish(const ConnectionFlags& flags, const std::string& key,
                     const std::string& value);
absl::Status Lookup(const ConnectionFlags& flags, const std::string& key, bool wait,
                    double timeout_seconds);
absl::Status Unpublish(const ConnectionFlags& flags, const std::string& key);

// listings.cc
struct PsFlags {
  std::optional<uint64_t> job_id;
  bool all = false;
  bool json = false;
};
absl::Status Ps(const ConnectionFlags& flags, const PsFlags& ps);
absl::Status Nodes(const ConnectionFlags& flags, bool json);
absl::Status SetDrained(const ConnectionFlags& flags, const std::string& node, bool drained);

// up.cc and down.cc
struct UpFlags {
  uint32_t slots = 0;
  std::string hosts;
  std::string host_file;
  SshFlags ssh;
};
absl::Status Up(const UpFlags& flags);
absl::Status Down();

// cli/command_line.cc: reads the command line of all but run and submit, and does as it says.
int Dispatch(int argc, char** argv);

}  // namespace muster::cli
