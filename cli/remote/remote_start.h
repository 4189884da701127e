// The command that starts an agent on a host: the batch system's own if the host is in an
// allocation, and otherwise ssh.
#pragma once

#include "cli/remote/allocation.h"
#include "cli/remote/login.h"
#include "cli/remote/ssh_flags.h"
#include "common/program/settings.h"

namespace muster::cli {

// The path of muster on other hosts.
std::string RemoteProgram();

// With its options, and without the host.
absl::StatusOr<std::vector<std::string>> SshWords(const SshFlags& flags);

// For the guests of `config`, of whom only Slurm takes more than one.
Login::Options StartInAllocation(const Allocation& allocation,
                                 const wire::RemoteAgentConfig& config);

// Whether ssh has said that a busy server has dropped the connection, as under MaxStartups.
bool IsDroppedLogin(const std::string& said);

}  // namespace muster::cli
