#include "controller/scheduling/pools.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "common/check.h"
#include "common/spec/words.h"
#include "controller/scheduling/policy.h"

namespace muster::controller {
namespace {

// A table of that many is built for each reading of the metrics.
constexpr uint32_t kMaxNodesOfPool = 10'000;
// Jobs times nodes, which keeps a reading of the metrics from holding up the loop. The rest of a
// longer queue is counted as the jobs ahead of it start.
constexpr int64_t kMaxWorkOfCount = 1'000'000;

absl::Status ReadPoolSetting(const std::string& item, Pool& pool) {
  const spec::Setting setting(item);
  const std::map<std::string_view, std::pair<uint32_t*, uint32_t>> counts = {
      {"max-nodes", {&pool.max_nodes, kMaxNodesOfPool}},
      {"slots", {&pool.slots, kMaxRanksPerNode}},
      {"gpus", {&pool.gpus, kMaxRanksPerNode}}};
  if (const auto found = counts.find(setting.name); found != counts.end()) {
    const auto [count, most] = found->second;
    MUSTER_RETURN_IF_ERROR(spec::ReadCount(setting.name, setting.value, *count));
    return *count <= most ? absl::OkStatus() : spec::Invalid(setting.name, " is at most ", most);
  }
  if (setting.name == "memory") {
    const absl::StatusOr<uint64_t> bytes = spec::ReadMemory(setting.value);
    if (bytes.ok()) pool.memory_bytes = *bytes;
    return bytes.status();
  }
  if (setting.name == "label") {
    const absl::StatusOr<spec::Setting> label = spec::ReadLabel(setting.value);
    if (label.ok()) pool.labels[label->name] = label->value;
    return label.status();
  }
  if (setting.name != "name" && setting.name != "group")
    return spec::Invalid("there is no setting '", setting.name, "'");
  (setting.name == "name" ? pool.name : pool.group) = setting.value;
  return absl::OkStatus();
}

// The node's number plus one, which is the size that the pool needs to have it; 0 for any other.
uint32_t PoolSizeWith(const Pool& pool, absl::string_view node) {
  uint32_t number = 0;
  const bool is_member = absl::ConsumePrefix(&node, pool.group) &&
                         absl::ConsumePrefix(&node, "-") && absl::SimpleAtoi(node, &number) &&
                         node == Cat(number);
  return is_member ? number + 1 : 0;
}

uint32_t PoolSizeFor(const Pool& pool, const ResourceTable& resources, const auto& counts) {
  uint32_t size = 0;
  for (const auto& [name, node] : resources.all()) {
    if (node.facts->availability != Availability::kLost && counts(name, node))
      size = std::max(size, PoolSizeWith(pool, name));
  }
  return size;
}

wire::NodeRecord ExpectedNodeOf(const Pool& pool) {
  wire::NodeRecord record;
  record.set_slots(pool.slots);
  record.mutable_traits()->set_memory_bytes(pool.memory_bytes);
  record.mutable_traits()->mutable_labels()->insert(pool.labels.begin(), pool.labels.end());
  wire::Hardware& hardware = *record.mutable_hardware();
  for (uint32_t core = 0; core < pool.slots; ++core) hardware.add_os_cpus(core);
  for (int level = 0; level < v1::Level_ARRAYSIZE; ++level) {
    wire::Hardware::Objects& objects = *hardware.add_levels();
    for (uint32_t core = 0; core < pool.slots; ++core)
      objects.add_of_thread(level >= v1::LEVEL_L2CACHE ? core : 0);
  }
  for (uint32_t number = 0; number < pool.gpus; ++number) {
    wire::Hardware::Gpu& gpu = *hardware.add_gpus();
    gpu.set_number(number);
    *gpu.mutable_near_threads() = hardware.os_cpus();
  }
  return record;
}

// The highest is the newest, also during an upgrade. One of an older image is no guide.
wire::NodeRecord NextNodeOf(const Pool& pool, const ResourceTable& resources) {
  for (auto node = resources.all().rbegin(); node != resources.all().rend(); ++node) {
    const NodeFacts& facts = *node->second.facts;
    const auto has = [&](const auto& label) { return facts.LabelOf(label.first) == label.second; };
    if (PoolSizeWith(pool, node->first) > 0 && facts.availability == Availability::kOpen &&
        std::ranges::all_of(pool.labels, has))
      return facts.record;
  }
  return ExpectedNodeOf(pool);
}

void AddOpenNode(const std::string& name, wire::NodeRecord record, ResourceTable& table) {
  record.mutable_peer()->set_name(name);
  table.SetNode(record);
  table.SetAvailability(name, Availability::kOpen);
}

// Starts waiting jobs on a table of its own, and notes the nodes that they take.
class TrialPlacement {
 public:
  TrialPlacement(ResourceTable table, const Rules& rules, const PlacementDefaults& defaults)
      : table_(std::move(table)), rules_(rules), defaults_(defaults) {}

  const ResourceTable& table() const { return table_; }
  bool Needs(const std::string& node) const { return needed_.contains(node); }

  // Returns whether another such job might start too.
  bool Add(const QueuedJob& job) {
    if (work_ > kMaxWorkOfCount || misfits_.contains({job.shape, job.user})) return false;
    work_ += std::ssize(table_.all());
    const Fit fit(job, table_, defaults_);
    const std::optional<Assignment> now = fit.Decide(/*behind_others=*/false).assignment;
    // One that must wait for other jobs gets its turn only once all its nodes are there.
    const absl::StatusOr<Assignment> plan = now ? absl::StatusOr<Assignment>(*now) : fit.Plan();
    const bool is_allowed = plan.ok() && !FindExcess(rules_.For(job.user), table_.LoadOf(job.user),
                                                     AddedBy(job, *plan, table_));
    const JobId id{--last_id_};
    for (int node = 0; is_allowed && node < plan->layout.nodes_size(); ++node) {
      const std::string& name = plan->layout.nodes(node).name();
      needed_.insert(name);
      if (now) table_.SetHolding(id, name, {.allocation = plan->nodes[node], .user = job.user});
    }
    if (!now || !is_allowed) misfits_.emplace(job.shape, job.user);
    return now && is_allowed;
  }

 private:
  ResourceTable table_;
  const Rules& rules_;
  const PlacementDefaults& defaults_;
  std::set<std::string> needed_;
  std::set<std::pair<uint64_t, std::string>> misfits_;
  uint64_t last_id_ = UINT64_MAX;  // Tasks have none yet, and no real job's is as high.
  int64_t work_ = 0;
};

}  // namespace

absl::StatusOr<Pool> Pool::Parse(const std::string& text) {
  Pool pool;
  for (const std::string& item : spec::Items(text)) {
    if (const absl::Status status = ReadPoolSetting(item, pool); !status.ok())
      return spec::Invalid("--pool ", text, ": ", status.message());
  }
  if (pool.name.empty() || pool.group.empty() || pool.max_nodes == 0 || pool.slots == 0)
    return spec::Invalid("--pool ", text, ": it needs name, group, max-nodes and slots");
  pool.labels[kPoolLabel] = pool.name;
  return pool;
}

void Pools::NoteNodesChanged() {
  grown_.reset();
  fit_of_shape_.clear();
}

const Pool* Pools::PoolOf(const std::string& node) const {
  const auto found =
      std::ranges::find_if(pools_, [&](const Pool& pool) { return PoolSizeWith(pool, node) > 0; });
  return found == pools_.end() ? nullptr : &*found;
}

const std::string* Pools::NextImageOf(const std::string& node, const NodeFacts& facts) const {
  const Pool* pool = PoolOf(node);
  if (pool == nullptr || !pool->labels.contains(kImageLabel)) return nullptr;
  const std::string& image = pool->labels.at(kImageLabel);
  return image == facts.LabelOf(kImageLabel) ? nullptr : &image;
}

ResourceTable Pools::Grown(Replacements replacements) const {
  const bool replaces = replacements == Replacements::kCome;
  ResourceTable grown;
  for (const auto& [name, node] : resources_.all()) {
    // A new node takes over the name, and is drained only if an admin has said so.
    if (node.facts->availability == Availability::kLost && !node.facts->record.drained() &&
        (replaces || node.facts->record.left()))
      continue;
    wire::NodeRecord record = node.facts->record;
    if (const std::string* image = NextImageOf(name, *node.facts); image != nullptr && replaces)
      (*record.mutable_traits()->mutable_labels())[kImageLabel] = *image;
    grown.SetNode(record);
    // All are away after the controller's restart, which is no reason to double them.
    const bool returns =
        node.facts->availability == Availability::kAway && !node.facts->record.drained();
    grown.SetAvailability(name, returns ? Availability::kOpen : node.facts->availability);
    for (auto [job, holding] : node.holdings) {
      holding.has_steps = false;
      grown.SetHolding(job, name, std::move(holding));
    }
  }
  for (const Pool& pool : pools_) {
    const wire::NodeRecord next = NextNodeOf(pool, resources_);
    for (uint32_t number = 0; number < pool.max_nodes; ++number) {
      const std::string name = Cat(pool.group, "-", number);
      if (!grown.all().contains(name)) AddOpenNode(name, next, grown);
    }
  }
  return grown;
}

absl::Status Pools::CheckFit(const QueuedJob& job) {
  if (const auto known = fit_of_shape_.find(job.shape); known != fit_of_shape_.end())
    return known->second;
  if (!grown_) grown_ = Grown();
  const Decision decision = Fit(job, *grown_, defaults_).Decide(/*behind_others=*/true);
  absl::Status status;
  if (decision.admission == Admission::kNever) {
    status = {decision.obstacle.code(),
              Cat(decision.obstacle.message(), " (with every pool at its largest)")};
  }
  // A job has a shape only once it is queued, so the queue's limit bounds this too.
  if (fit_of_shape_.size() >= Queue::kMaxQueuedJobsOfUser) fit_of_shape_.clear();
  if (job.shape != 0) fit_of_shape_[job.shape] = status;
  return status;
}

std::optional<uint64_t> Pools::NaturalSize(const QueuedJob& job) const {
  for (const Pool& pool : pools_) {
    ResourceTable table;
    if (NamesItsHosts(job.request)) {
      table = Grown();
    } else {
      AddOpenNode(Cat(pool.group, "-0"), NextNodeOf(pool, resources_), table);
    }
    if (const auto size = Fit(job, table, defaults_).NaturalSize(); size.ok()) return *size;
  }
  return std::nullopt;
}

std::vector<uint32_t> Pools::CountWantedNodes(const std::vector<Waiting>& waiting,
                                              const Rules& rules) const {
  std::vector<uint32_t> counts = CountOn(Grown(), waiting, rules);
  const bool may_be_stuck = std::ranges::any_of(resources_.all(), [this](const auto& entry) {
    const NodeFacts& facts = *entry.second.facts;
    return !facts.record.left() && Has(entry.first) &&
           (facts.availability == Availability::kLost ||
            NextImageOf(entry.first, facts) != nullptr);
  });
  if (may_be_stuck) {
    std::ranges::transform(counts, CountOn(Grown(Replacements::kAreStuck), waiting, rules),
                           counts.begin(),
                           [](uint32_t one, uint32_t other) { return std::max(one, other); });
  }
  return counts;
}

std::vector<uint32_t> Pools::CountOn(ResourceTable table, const std::vector<Waiting>& waiting,
                                     const Rules& rules) const {
  TrialPlacement trial(std::move(table), rules, defaults_);
  for (const auto& [job, copies] : waiting) {
    for (uint32_t copy = 0; copy < copies && trial.Add(*job);) ++copy;
  }
  const auto is_wanted = [&](const std::string& name, const NodeResources& node) {
    return !node.holdings.empty() || trial.Needs(name);
  };
  std::vector<uint32_t> counts;
  for (const Pool& pool : pools_) {
    const uint32_t wanted = PoolSizeFor(pool, trial.table(), is_wanted);
    const uint32_t present = PoolSizeFor(pool, resources_, [](const auto&...) { return true; });
    // A HorizontalPodAutoscaler ignores a change of up to a tenth, and the job would wait for ever.
    counts.push_back(wanted > present ? std::max(wanted, present + present / 10 + 1) : wanted);
  }
  return counts;
}

}  // namespace muster::controller
