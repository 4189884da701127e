// What `muster doctor` learns of a host, from a rank that it runs there.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

namespace muster::cli {

inline constexpr uint64_t kUnlimited = UINT64_MAX;

struct HostReport {
  std::string muster;  // This and the next two are versions.
  std::string kernel;
  std::string glibc;
  int64_t unix_milliseconds = 0;

  uint32_t cores = 0;
  uint32_t threads = 0;
  uint32_t cpu_quota = 0;  // 0 if there is none.
  std::vector<std::string> gpus;
  std::vector<std::string> addresses;
  std::vector<std::string> rdma_cards;  // Each with the states of its ports.
  uint64_t locked_memory_bytes = 0;
  uint64_t open_files = 0;           // The hard limit.
  uint64_t shared_memory_bytes = 0;  // That are free.

  // Each error is empty if all is well.
  std::string directory_error;
  std::string program_error;
  std::string program;
  std::vector<std::string> missing_libraries;
  std::string mpi_library;  // Empty if the program names none.
  std::string mpi_version;
  std::string way_in;
  std::string gateway_error;

  static auto Fields(auto& m) {
    return std::tie(m.muster, m.kernel, m.glibc, m.unix_milliseconds, m.cores, m.threads,
                    m.cpu_quota, m.gpus, m.addresses, m.rdma_cards, m.locked_memory_bytes,
                    m.open_files, m.shared_memory_bytes, m.directory_error, m.program_error,
                    m.program, m.missing_libraries, m.mpi_library, m.mpi_version, m.way_in,
                    m.gateway_error);
  }
};

}  // namespace muster::cli
