// What Muster knows about each MPI library: how to tell it, the variables that it needs, and its
// quirks. A derivative, such as Intel MPI or MVAPICH, shares the entry of the library that it comes
// from. The grammars of their launchers are in cli/dialects.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace muster::mpi {

// What a variable is set to.
enum class Fact {
  kText,
  kRank,
  kLocalRank,
  kSize,
  kLocalSize,
  kUniverseSize,
  kNode,
  kFabricKey,       // Tells jobs apart on a PSM2 fabric.
  kOversubscribed,  // 1 if the node is, and otherwise not set.
  kCommand,
  kArguments,
  kDirectory,
  kAppCount,
  kFirstRanks,  // These two have a number for each app.
  kAppSizes,
};

struct Variable {
  enum class Unless { kNothing, kSet };  // What the user or the site has set may stay.

  const char* name;
  Fact fact;
  const char* text = "";
  Unless unless = Unless::kNothing;
};

using Names = std::span<const std::string_view>;

struct Library {
  // How its libmpi's name goes on, and the programs that are its own launcher.
  Names versions;
  Names launchers;

  // What its ranks get from Muster.
  std::span<const Variable> variables;
  // What they get from its own launcher. A '*' at the end of a name stands for anything.
  Names launchers_variables;
  // For a host that forbids process_vm_readv, where it would else fail or complain.
  Variable without_cross_memory_attach;

  // By this a spawned child finds its parent: a variable, or a key of its job.
  std::string_view parent_port;
  // What it passes to abort when the program has said nothing.
  std::string_view empty_abort_message;
  // For ranks that have loaded it and never call Muster.
  std::string_view advice_without_contact;
};

// Open MPI, which speaks PMIx.

inline constexpr auto kOpenMpiVersions = std::to_array<std::string_view>({".so.40", ".so.80"});
inline constexpr auto kOpenMpiLaunchers =
    std::to_array<std::string_view>({"mpirun", "orterun", "prterun", "prte"});

// It passes these two on to the jobs that it spawns, though they are true only of its own node.
inline constexpr const char* kOpenMpiOversubscribed = "OMPI_MCA_mpi_oversubscribe";
// It registers its shared-memory files only after it has made them. In a directory of the job's,
// one that is killed in between is removed all the same.
inline constexpr const char* kOpenMpiSharedMemoryDirectory = "OMPI_MCA_btl_vader_backing_directory";
// With any of these the user may have chosen that directory already.
inline constexpr std::array kOpenMpiSharedMemorySettings = {
    "OMPI_MCA_btl_sm_backing_directory", "OMPI_MCA_mca_base_param_files",
    "OMPI_MCA_mca_base_param_file_prefix", "OMPI_MCA_mca_base_envar_file_prefix"};

inline constexpr auto kOpenMpiVariables = std::to_array<Variable>({
    {"OMPI_COMM_WORLD_RANK", Fact::kRank},
    {"OMPI_COMM_WORLD_LOCAL_RANK", Fact::kLocalRank},
    {"OMPI_COMM_WORLD_NODE_RANK", Fact::kLocalRank},
    {"OMPI_COMM_WORLD_SIZE", Fact::kSize},
    {"OMPI_COMM_WORLD_LOCAL_SIZE", Fact::kLocalSize},
    {"OMPI_WORLD_SIZE", Fact::kSize},
    {"OMPI_WORLD_LOCAL_SIZE", Fact::kLocalSize},
    {"OMPI_UNIVERSE_SIZE", Fact::kUniverseSize},
    // Without this Open MPI 4.1 runs each rank as a world of one.
    {"OMPI_MCA_schizo", Fact::kText, "ompi"},
    // And without this it binds ranks itself, after finding the topology in each.
    {"OMPI_MCA_orte_bound_at_launch", Fact::kText, "1", Variable::Unless::kSet},
    {"OMPI_MCA_orte_precondition_transports", Fact::kFabricKey, "", Variable::Unless::kSet},
    {kOpenMpiOversubscribed, Fact::kOversubscribed, "", Variable::Unless::kSet},
    // What Open MPI 4.1 shows in MPI_INFO_ENV.
    {"OMPI_COMMAND", Fact::kCommand},
    {"OMPI_ARGV", Fact::kArguments},
    {"OMPI_NUM_APP_CTX", Fact::kAppCount},
    {"OMPI_FIRST_RANKS", Fact::kFirstRanks},
    {"OMPI_APP_CTX_NUM_PROCS", Fact::kAppSizes},
    {"OMPI_MCA_orte_ess_num_procs", Fact::kSize},
    {"OMPI_MCA_initial_wdir", Fact::kDirectory},
});

inline constexpr auto kOfOpenMpiLauncher = std::to_array<std::string_view>(
    {"OMPI_ARGV", "OMPI_COMM_WORLD_*", "OMPI_MCA_ess*", "OMPI_MCA_orte_ess_*",
     "OMPI_MCA_orte_hnp_uri", "OMPI_MCA_orte_jobfam_session_dir", "OMPI_MCA_orte_launch",
     "OMPI_MCA_orte_local_daemon_uri", "OMPI_MCA_orte_tmpdir_base", "OMPI_MCA_orte_top_session_dir",
     "OMPI_MCA_pmix", "OMPI_PARENT_PORT", "PRTE_LAUNCHED"});

inline constexpr Library kOpenMpi = {
    .versions = kOpenMpiVersions,
    .launchers = kOpenMpiLaunchers,
    .variables = kOpenMpiVariables,
    .launchers_variables = kOfOpenMpiLauncher,
    .without_cross_memory_attach = {"OMPI_MCA_btl_vader_single_copy_mechanism", Fact::kText,
                                    "none"},
    .parent_port = "OMPI_PARENT_PORT",
    .empty_abort_message = "N/A",
    .advice_without_contact =
        "The likely cause is a wrapper that clears the environment, or else one that drops "
        "LD_PRELOAD or an Open MPI with its own PMIx; for those try --pmi openpmix",
};

// MPICH, which speaks PMI over the descriptor in PMI_FD.

inline constexpr auto kMpichVersions = std::to_array<std::string_view>({".so.12"});
inline constexpr auto kMpichLaunchers = std::to_array<std::string_view>({"mpiexec"});

inline constexpr auto kMpichVariables = std::to_array<Variable>({
    {"PMI_RANK", Fact::kRank},
    {"PMI_SIZE", Fact::kSize},
    {"PMI_HOSTNAME", Fact::kNode},
    {"MPI_LOCALRANKID", Fact::kLocalRank},
    {"MPI_LOCALNRANKS", Fact::kLocalSize},
    // MPICH 5 refuses to choose between the PMI and PMIx variables.
    {"MPIR_CVAR_PMI_VERSION", Fact::kText, "1", Variable::Unless::kSet},
});

// Sites set the last for srun, and Intel MPI would then speak to nobody else.
inline constexpr auto kOfMpichLauncher =
    std::to_array<std::string_view>({"PMI_*", "MPI_LOCAL*", "I_MPI_PMI_LIBRARY"});

inline constexpr Library kMpich = {
    .versions = kMpichVersions,
    .launchers = kMpichLaunchers,
    .variables = kMpichVariables,
    .launchers_variables = kOfMpichLauncher,
    .without_cross_memory_attach = {"MPIR_CVAR_CH4_CMA_ENABLE", Fact::kText, "0"},
    .parent_port = "PARENT_ROOT_PORT_NAME",
    .empty_abort_message = "abort",
    .advice_without_contact =
        "The likely cause is a wrapper that drops PMI_FD, or a library that was built for another "
        "launcher; try --pmi pmi or --pmi openpmix",
};

// MPICH 5 removes these only in MPI_Finalize, and PMI gives it no way to register them.
inline std::vector<std::string> MpichSharedMemoryFiles(std::string_view nspace, uint32_t node) {
  uint32_t world = 0x811c9dc5;  // Its id of a world is the 32-bit FNV-1a of the name.
  for (const unsigned char byte : nspace) world = (world ^ byte) * 0x01000193;
  std::array<char, 24> suffix{};
  std::snprintf(suffix.data(), suffix.size(), "%x_%u", world, node);
  return {std::string("/dev/shm/mpich_shm_") + suffix.data(),
          std::string("/dev/shm/mpich_vci_") + suffix.data()};
}

// Lists, with blanks between, each NAME=VALUE that spares a rank's library a search for devices.
// They are true only of that job's nodes, and so are not passed on to another job.
inline constexpr const char* kSparedVariable = "MUSTER_SPARED_PROBING";
inline bool IsSpared(std::string_view list, std::string_view setting) {
  const auto padded = [](std::string_view text) { return std::string(" ").append(text) + " "; };
  return !list.empty() && padded(list).find(padded(setting)) != std::string::npos;
}

inline constexpr std::array kLibraries = {&kOpenMpi, &kMpich};

// These pass LD_PRELOAD on to an image, which may lack the shim, or have a C library too old for
// it. Ranks in there come in by PMI or the gateway.
inline bool IsContainerRuntime(std::string_view name) {
  return name == "apptainer" || name == "singularity" || name == "shifter" || name == "ch-run";
}

// These two take a file's name.
inline bool IsLibrary(std::string_view name) {
  return name.starts_with("libmpi.") || name.starts_with("libmpi_") ||
         name.starts_with("libmpich") || name.starts_with("libmpifort");
}
inline const Library& LibraryNamed(std::string_view name) {
  const auto is_in_name = [&](std::string_view part) { return name.find(part) != name.npos; };
  return std::ranges::any_of(kOpenMpi.versions, is_in_name) ? kOpenMpi : kMpich;
}

// Whether Muster gives the variable to ranks for the sake of that library.
inline bool IsSetFor(const Library& library, std::string_view variable) {
  return std::ranges::any_of(library.variables,
                             [&](const Variable& each) { return variable == each.name; });
}

}  // namespace muster::mpi
