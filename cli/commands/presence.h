// Whether the service of `muster up` is there, and what it leaves when it is killed.
#pragma once

#include "cli/client/service_files.h"
#include "common/program/settings.h"

namespace muster::cli {

// Whoever starts a service, or clears up after one, holds this lock of its directory.
inline constexpr std::string_view kStartLockName = "start.lock";

absl::StatusOr<ServiceFiles> LocateService();

// It wakes a service that has been stopped by a signal.
bool IsServing(const ServiceFiles& files);

// Sockets that are left say that jobs wait for the next service.
bool HasLeftJobs(const ServiceFiles& files);
void NoteNoJobsLeft(const ServiceFiles& files);

}  // namespace muster::cli
