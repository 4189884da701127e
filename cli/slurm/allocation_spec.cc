#include "cli/slurm/allocation_spec.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <filesystem>

#include "cli/slurm/cluster.h"
#include "cli/slurm/shape.h"
#include "cli/slurm/values.h"
#include "common/base/posix.h"
#include "common/base/resource_limits.h"
#include "common/check.h"
#include "common/rpc/public_methods.h"
#include "common/spec/words.h"

namespace muster::cli::slurm {
namespace {

using NodeList = google::protobuf::RepeatedPtrField<v1::Node>;

bool CarriesLabel(const v1::Node& node, const std::string& key, const std::string& value) {
  return node.labels().contains(key) && node.labels().at(key) == value;
}

// The first in the list that has nodes and slots enough, or else the first that there is.
std::optional<std::string> FindPartition(const std::vector<std::string>& names,
                                         const JobOptions& options, const NodeList& nodes) {
  std::map<std::string, std::pair<uint64_t, uint64_t>> sizes;  // Nodes and slots.
  for (const v1::Node& node : nodes) {
    ++sizes[PartitionOfNode(node)].first;
    sizes[PartitionOfNode(node)].second += node.slots();
  }
  std::optional<std::string> first;
  for (const std::string& name : names) {
    if (!sizes.contains(name)) continue;
    if (sizes[name].first >= options.nodes &&
        sizes[name].second >= uint64_t{options.tasks} * std::max(options.cpus_per_task, 1U))
      return name;
    if (!first) first = name;
  }
  return first;
}

// Where no node has that label, there is one partition, and any name is its name. The nodes
// without it are the default one, but a job that asks for special nodes gets them wherever they
// are.
absl::Status ChoosePartition(JobOptions& options, const NodeList& nodes, v1::Placement& placement) {
  const auto has_one = [](const v1::Node& node) { return node.labels().contains("partition"); };
  const std::string list = options.Text("partition");
  const bool is_special = !options.hosts.empty() || options.Has("constraint") ||
                          options.gpus + options.gpus_per_node + options.gpus_per_task > 0 ||
                          !placement.hosts().empty() || !placement.required_labels().empty();
  if (std::ranges::none_of(nodes, has_one) || (list.empty() && is_special)) return absl::OkStatus();
  const std::optional<std::string> name =
      FindPartition(spec::Items(list.empty() ? Cluster::kName : list), options, nodes);
  if (!name)
    return list.empty() ? absl::OkStatus() : spec::Invalid("invalid partition specified: ", list);
  options.texts["partition"] = *name;
  if (*name != Cluster::kName) placement.mutable_required_labels()->insert({"partition", *name});
  for (const v1::Node& node : nodes) {
    if (*name == Cluster::kName && PartitionOfNode(node) != *name)
      placement.add_excluded_hosts(node.name());
  }
  return absl::OkStatus();
}

// A feature is the value of some label, or KEY=VALUE.
absl::Status RequireFeature(const std::string& feature, const NodeList& nodes,
                            v1::Placement& placement) {
  for (const v1::Node& node : nodes) {
    for (const auto& [key, value] : node.labels()) {
      if (value != feature && Cat(key, "=", value) != feature) continue;
      if (placement.mutable_required_labels()->insert({key, value}).first->second == value)
        return absl::OkStatus();
    }
  }
  return spec::Invalid("Invalid feature specification: no node has a label with the value '",
                       feature, "'");
}

absl::Status ChooseNodes(const JobOptions& options, const NodeList& nodes,
                         v1::Placement& placement) {
  const std::string constraint = options.Text("constraint");
  if (constraint.find_first_of("|*[(") != std::string::npos)
    return spec::Invalid("--constraint is supported only for features with & between them");
  std::vector<std::string> features = spec::Split(constraint, '&');
  features.push_back(options.gpu_type);
  for (const std::string& list : features) {
    for (const std::string& feature : spec::Items(list))
      MUSTER_RETURN_IF_ERROR(RequireFeature(feature, nodes, placement));
  }
  if (!options.hosts.empty() && options.nodes > options.hosts.size())
    return spec::Invalid("--nodelist is not supported with fewer nodes than --nodes");
  if (placement.hosts().empty()) {
    for (const std::string& host : options.hosts) placement.add_hosts()->set_name(ToText(host));
  }
  for (const std::string& host : options.excluded_hosts) placement.add_excluded_hosts(ToText(host));
  return absl::OkStatus();
}

NodeSize LargestFor(const v1::Placement& placement, bool needs_gpus, const NodeList& nodes) {
  std::set<std::string> named;
  for (const v1::Host& host : placement.hosts()) named.insert(host.name());
  const std::set<std::string> excluded(placement.excluded_hosts().begin(),
                                       placement.excluded_hosts().end());
  NodeSize size;
  std::optional<uint32_t> least_gpus;
  for (const v1::Node& node : nodes) {
    const auto has = [&](const auto& label) {
      return CarriesLabel(node, label.first, label.second);
    };
    if ((needs_gpus && node.gpus() == 0) || excluded.contains(node.name()) ||
        (!named.empty() && !named.contains(node.name())) ||
        !std::all_of(placement.required_labels().begin(), placement.required_labels().end(), has))
      continue;
    least_gpus = std::min(least_gpus.value_or(UINT32_MAX), node.gpus());
    // Nodes of one kind differ a little in their memory.
    if (node.slots() == size.slots)
      size.memory_bytes = std::min(size.memory_bytes, node.memory_bytes());
    if (node.slots() > size.slots)
      size = {node.slots(), node.slots() == node.cores(), node.gpus(), node.memory_bytes()};
  }
  size.least_gpus = least_gpus.value_or(0);
  return size;
}

absl::Status AddDependency(const std::string& item, Client& client, v1::JobSpec& spec) {
  if (item == "singleton") {
    v1::ListRequest request;
    request.set_only_callers(true);
    request.set_name(spec.name());
    const absl::StatusOr<v1::ListResponse> list = client.CallForAllPages(rpc::kList, request);
    if (!list.ok()) return list.status();
    for (const v1::Job& job : list->jobs()) {
      if (job.allocation_id() == 0) spec.add_after_any(job.id());
    }
    return absl::OkStatus();
  }
  std::vector<std::string> words = spec::Split(item, ':');
  if (words.size() == 1) words.insert(words.begin(), "afterany");
  for (size_t word = 1; word < words.size(); ++word) {
    uint64_t id = 0;
    if ((words[0] != "afterok" && words[0] != "afterany") || !absl::SimpleAtoi(words[word], &id))
      return spec::Invalid("--dependency is not supported with '", item,
                           "'; Muster has afterok:JOB, afterany:JOB and singleton");
    words[0] == "afterok" ? spec.add_after(id) : spec.add_after_any(id);
  }
  return absl::OkStatus();
}

// Slurm takes a signal whose time never comes, or has come at the start.
absl::Status AddWarning(v1::Warning warning, Client& client, v1::JobSpec& spec) {
  absl::Duration limit = FromProto(spec.timeout());
  if (limit == absl::ZeroDuration()) {
    const absl::StatusOr<v1::GetUsageResponse> usage = client.Call(rpc::kGetUsage, {});
    if (!usage.ok()) return usage.status();
    const v1::UserLimits& limits = usage->users(0).limits();
    limit =
        FromProto(limits.has_default_timeout() ? limits.default_timeout() : limits.max_timeout());
  }
  if (limit == absl::ZeroDuration()) return absl::OkStatus();
  *warning.mutable_before() = ToProto(std::min(FromProto(warning.before()), limit * 0.9));
  *spec.mutable_warning() = warning;
  return absl::OkStatus();
}

absl::Status AddQueueing(const JobOptions& options, Client& client, v1::JobSpec& spec) {
  if (spec.name().empty()) spec.set_name(ToText(options.Text("job-name")));
  if (!spec.has_timeout() && options.time_limit > absl::ZeroDuration())
    *spec.mutable_timeout() = ToProto(options.time_limit);
  if (options.Has("hold")) spec.set_start_held(true);
  if (spec.priority() == 0) spec.set_priority(-std::clamp(options.nice, -1000, 1000));
  if (options.Has("no-kill") && options.Text("no-kill") != "off") spec.set_recoverable(true);
  for (const std::string& item : spec::Items(options.Text("dependency")))
    MUSTER_RETURN_IF_ERROR(AddDependency(item, client, spec));
  return options.warning && !spec.has_warning() ? AddWarning(*options.warning, client, spec)
                                                : absl::OkStatus();
}

// Quotes around a value keep its commas. As in Slurm, they stay a part of it.
std::vector<std::string> ExportedItems(const std::string& list) {
  std::vector<std::string> items(1);
  char quote = 0;
  for (const char each : list) {
    const bool opens = quote == 0 && (each == '"' || each == '\'') && items.back().ends_with('=');
    if (opens || each == quote) quote = opens ? each : '\0';
    if (each == ',' && quote == 0) {
      items.emplace_back();
    } else if (each != ' ' || !items.back().empty()) {
      items.back() += each;
    }
  }
  return items;
}

bool ExportsAll(const std::string& list) {
  return list.empty() || std::ranges::count(ExportedItems(spec::Lower(list)), "all") > 0;
}

// Those that are known before the job starts. See enter.cc for the others.
void SetVariables(const JobOptions& options, const Shape& shape, v1::JobSpec& spec) {
  auto& variables = *spec.mutable_environment();
  for (auto each = variables.begin(); each != variables.end();) {
    const auto begins = [&](const char* start) {
      return each->first.starts_with(Cat("SLURM_", start));
    };
    const bool is_of_enclosing_job =
        std::ranges::any_of(std::array{"ARRAY_", "CPUS_", "GPUS", "JOB", "LOCALID", "MEM_", "N",
                                       "OPEN_MODE", "PROCID", "RESTART_", "STEP", "TASK"},
                            begins);
    each = is_of_enclosing_job ? variables.erase(each) : std::next(each);
  }
  const auto set_if = [&](bool applies, const char* name, const auto& value) {
    if (applies) variables[name] = ToText(Cat(value));
  };
  for (const auto& [option, name] : {std::pair("account", "SLURM_JOB_ACCOUNT"),
                                     {"qos", "SLURM_JOB_QOS"},
                                     {"comment", "SLURM_JOB_COMMENT"},
                                     {"partition", "SLURM_JOB_PARTITION"},
                                     {"dependency", "SLURM_JOB_DEPENDENCY"},
                                     {"distribution", "SLURM_DISTRIBUTION"},
                                     {"open-mode", "SLURM_OPEN_MODE"},
                                     {"gpus", "SLURM_GPUS"},
                                     {"gpus-per-node", "SLURM_GPUS_PER_NODE"},
                                     {"gpu-bind", "SLURM_GPU_BIND"}})
    set_if(options.Has(option), name, options.Text(option));
  set_if(!ExportsAll(options.Text("export")), "SLURM_EXPORT_ENV", options.Text("export"));
  for (const char* name : {"SLURM_NTASKS", "SLURM_NPROCS"})
    set_if(options.tasks + options.tasks_per_node + options.gpus_per_task > 0, name, shape.tasks);
  set_if(options.gpus_per_task > 0, "SLURM_GPUS_PER_TASK", options.gpus_per_task);
  set_if(options.tasks_per_node > 0, "SLURM_NTASKS_PER_NODE", options.tasks_per_node);
  set_if(options.cpus_per_task > 0, "SLURM_CPUS_PER_TASK", options.cpus_per_task);
  set_if(options.cpus_per_gpu > 0, "SLURM_CPUS_PER_GPU", options.cpus_per_gpu);
  set_if(options.memory_per_node > 0, "SLURM_MEM_PER_NODE",
         options.memory_per_node.value_or(0) >> 20);
  set_if(options.memory_per_cpu > 0, "SLURM_MEM_PER_CPU", options.memory_per_cpu >> 20);
  set_if(options.memory_per_gpu > 0, "SLURM_MEM_PER_GPU", options.memory_per_gpu >> 20);
  set_if(true, "SLURM_SUBMIT_DIR", WorkingDirectory().value_or(""));
  set_if(true, "SLURM_SUBMIT_HOST", DefaultNodeName());
  set_if(true, kCpusOfTaskVariable, shape.cpus_of_task);
}

// Those that were typed after `muster batch` take the place of the script's.
void TakeOwnSize(const v1::JobSpec& spec, JobOptions& options) {
  const v1::Placement& placement = spec.placement();
  if (spec.apps(0).count() > 0) {
    options.tasks = spec.apps(0).count();
    options.nodes = options.tasks_per_node = 0;
  }
  if (placement.ranks_per_node() > 0) options.tasks_per_node = placement.ranks_per_node();
  if (placement.cpus_per_rank() > 0) options.cpus_per_task = placement.cpus_per_rank();
  if (placement.gpus_per_rank() > 0) {
    options.gpus_per_task = placement.gpus_per_rank();
    options.gpus = options.gpus_per_node = 0;
  }
}

}  // namespace

absl::StatusOr<RunArguments> ArgumentsFor(const JobOptions& options, Words command) {
  const absl::StatusOr<std::string> here = WorkingDirectory();
  if (!here.ok()) return here.status();
  RunArguments arguments{
      .chooses_stdin = true, .places_itself = true, .quiet = options.Has("quiet")};
  v1::App& app = *arguments.spec.add_apps();
  for (const std::string& word : command) app.add_argv(ToText(word));
  const std::string other = options.Text(options.Has("chdir") ? "chdir" : "workdir");
  app.set_working_directory(
      ToText(other.empty() ? *here : (std::filesystem::path(*here) / other).string()));
  app.set_directory_is_callers(other.empty());
  return arguments;
}

absl::Status DescribeAllocation(JobOptions options, Launch& launch) {
  v1::JobSpec& spec = launch.spec();
  v1::Placement& placement = *spec.mutable_placement();
  const absl::StatusOr<v1::ListNodesResponse> list =
      launch.client->CallForAllPages(rpc::kListNodes, {});
  if (!list.ok()) return list.status();
  TakeOwnSize(spec, options);
  MUSTER_RETURN_IF_ERROR(ChoosePartition(options, list->nodes(), placement));
  MUSTER_RETURN_IF_ERROR(ChooseNodes(options, list->nodes(), placement));
  const bool needs_gpus = options.gpus + options.gpus_per_node + options.gpus_per_task > 0;
  const absl::StatusOr<Shape> shape =
      ShapeOf(options, LargestFor(placement, needs_gpus, list->nodes()));
  if (!shape.ok()) return shape.status();

  spec.mutable_apps(0)->set_count(shape->ranks);
  placement.set_ranks_per_node(shape->ranks_per_node);
  placement.set_cpus_per_rank(shape->cpus_per_rank > 1 ? shape->cpus_per_rank : 0);
  placement.set_gpus_per_rank(shape->gpus_per_rank);
  placement.set_no_oversubscribe(!spec.oversubscribe());
  if (placement.memory_per_rank() == 0) placement.set_memory_per_rank(shape->memory_per_rank);
  for (const std::string& word :
       {Cat("muster"), Cat(kEnterCommand), Cat(shape->room_for_tasks), Cat(shape->cpus_per_rank)})
    spec.mutable_allocation()->add_wrapper(word);
  SetVariables(options, *shape, spec);
  ChooseLimits(options, spec);
  return AddQueueing(options, *launch.client, spec);
}

void ChooseVariables(const std::string& list, v1::JobSpec& spec) {
  auto& variables = *spec.mutable_environment();
  std::set<std::string> kept;
  const bool keeps_all = ExportsAll(list);
  for (const std::string& item : ExportedItems(list)) {
    const size_t sign = item.find('=');
    kept.insert(ToText(item.substr(0, sign)));
    if (sign != std::string::npos)
      variables[ToText(item.substr(0, sign))] = ToText(item.substr(sign + 1));
  }
  for (auto each = variables.begin(); !keeps_all && each != variables.end();) {
    const std::string& name = each->first;
    const bool stays =
        kept.contains(name) || name.starts_with("SLURM_") || name.starts_with("MUSTER_");
    each = stays ? std::next(each) : variables.erase(each);
  }
}

void ChooseLimits(const JobOptions& options, v1::JobSpec& spec) {
  const std::vector<std::string> kept = spec::Items(spec::Lower(options.Text("propagate")));
  if (kept.empty() || std::ranges::count(kept, "all") > 0) return;
  for (const ResourceLimit& limit : kResourceLimits) {
    if (std::ranges::count(kept, limit.name) == 0)
      spec.mutable_limits()->erase(std::string(limit.name));
  }
}

void ChooseOutputFiles(const JobOptions& options, const std::string& unnamed,
                       std::map<char, std::string> known, v1::JobSpec& spec) {
  known['u'] = rpc::Identity::Owner().name;
  const auto pattern_of = [&](const std::string& name) {
    if (name.empty() || spec::Lower(name) == "all") return std::string();
    return TranslateFileName(spec::Lower(name) == "none" ? "/dev/null" : name,
                             FromText(spec.apps(0).working_directory()), known);
  };
  v1::OutputFormat& format = *spec.mutable_output();
  if (format.stdout_file().empty())
    format.set_stdout_file(pattern_of(options.Has("output") ? options.Text("output") : unnamed));
  if (format.stderr_file().empty()) format.set_stderr_file(pattern_of(options.Text("error")));
  if (format.stderr_file() == format.stdout_file()) format.clear_stderr_file();
  format.set_merge_stderr(!format.stdout_file().empty() && format.stderr_file().empty());
  format.set_append(options.Text("open-mode") == "append");
}

}  // namespace muster::cli::slurm
