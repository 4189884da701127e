#include "agent/gateway/job_registry.h"

#include <sys/stat.h>

#include <future>

#include "client-shim/client/job_facts.h"
#include "client-shim/values/memory.h"
#include "client-shim/values/packing.h"
#include "common/base/posix.h"

namespace muster::gateway {
namespace {

class InfoList {
 public:
  InfoList() = default;
  InfoList(const InfoList&) = delete;
  InfoList& operator=(const InfoList&) = delete;
  ~InfoList() { shim::Destruct(PMIX_INFO, infos.data(), infos.size()); }

  // Takes over the value, which may be null.
  void Add(const char* key, pmix_value_t* value) {
    if (value == nullptr) return;
    pmix_info_t& info = infos.emplace_back(pmix_info_t{.value = *value});
    shim::LoadText(info.key, PMIX_MAX_KEYLEN, key);
    std::free(value);
  }

  void AddFacts(const shim::Subject& subject, std::initializer_list<const char*> keys) {
    for (const char* key : keys) Add(key, shim::FactAbout(subject, key));
  }

  void AddText(const char* key, segment::Reader* segment, Rank rank, std::string_view stored_as) {
    const segment::Record* record =
        segment == nullptr ? nullptr : segment->Find({Scope::kGlobal, rank, stored_as});
    if (record != nullptr) Add(key, shim::NewString(record->value()));
  }

  void AddArray(const char* key, InfoList& items) {
    const pmix_data_array_t array{PMIX_INFO, items.infos.size(), items.infos.data()};
    PMIx_Info_load(&infos.emplace_back(), key, &array, PMIX_DATA_ARRAY);
  }

  // Takes over the list in `raw`, which `encode` turns into OpenPMIx's compact form.
  void AddMap(const char* key, pmix_value_t* raw, pmix_status_t (*encode)(const char*, char**)) {
    char* encoded = nullptr;
    Require(encode(raw->data.string, &encoded), "encode the job's map");
    shim::Free(PMIX_VALUE, raw, 1);
    // It owns the bytes as a string would, but they may hold NULs, and OpenPMIx knows their length.
    auto* value = shim::Allocate<pmix_value_t>();
    *value = {.type = PMIX_STRING, .data = {.string = encoded}};
    Add(key, value);
  }

  std::vector<pmix_info_t> infos;
};

// Not the job's directory itself: Open MPI 4 has OpenPMIx remove this when a rank finalizes.
std::string MakeSessionDirectory() {
  std::string directory = std::string(GetEnv(local::kJobDirectoryVariable)) + "/session";
  mkdir(directory.c_str(), 0700);
  return directory;
}

}  // namespace

JobRegistry::JobRegistry(const keeper::GatewayBrief& brief, segment::Reader& segment)
    : node_(brief.node) {
  std::promise<pmix_status_t> registered;
  Register(brief.job, &segment, [&](pmix_status_t status) { registered.set_value(status); });
  Require(registered.get_future().get(), "register the job");
  brief.job.RanksOn(node_).ForEach([&](Rank rank) {
    const pmix_proc_t proc = shim::MakeProc(brief.job.nspace, rank);
    Require(OpenPmix::Get().register_client(&proc, geteuid(), getegid(), nullptr, nullptr, nullptr),
            "register a rank");
  });
  jobs_[brief.job.nspace] = {brief.job, /*registered=*/true};
}

// Another job has no ranks here as far as OpenPMIx is concerned: any on this node have a gateway of
// their own. So the map has them elsewhere, or Open MPI would look for them in shared memory.
void JobRegistry::Register(const JobInfo& job, segment::Reader* own_segment, Done done) const {
  const auto list = std::make_shared<InfoList>();
  const std::string directory = own_segment == nullptr ? "" : MakeSessionDirectory();
  shim::Subject subject{.job = job, .node = node_, .job_directory = directory};
  list->AddFacts(
      subject, {PMIX_JOBID, PMIX_JOB_SIZE, PMIX_UNIV_SIZE, PMIX_MAX_PROCS, PMIX_JOB_NUM_APPS,
                PMIX_NUM_NODES, PMIX_PARENT_ID, PMIX_SPAWNED, "OMPI_APP_SIZES", "OMPI_FIRST_RANKS",
                "pmix.ndosub", PMIX_TMPDIR, PMIX_NSDIR, PMIX_TDIR_RMCLEAN});
  std::string nodes;
  for (const std::string& node : job.nodes.All())
    nodes.append(nodes.empty() ? "" : ",")
        .append(own_segment == nullptr && node == node_ ? "beside-" : "")
        .append(node);
  list->AddMap(PMIX_NODE_MAP, shim::NewString(nodes), OpenPmix::Get().generate_regex);
  list->AddMap(PMIX_PROC_MAP, shim::FactAbout(subject, PMIX_PROC_MAP_RAW),
               OpenPmix::Get().generate_ppn);
  list->AddText(PMIX_HWLOC_XML_V2, own_segment, kWholeJob, kTopologyKey);
  for (Rank rank = 0; rank < job.size(); ++rank) {
    subject.rank = rank;
    subject.app = job.AppIndexOf(rank);
    InfoList facts;
    facts.AddFacts(subject,
                   {PMIX_RANK, PMIX_APPNUM, PMIX_APP_RANK, PMIX_GLOBAL_RANK, PMIX_LOCAL_RANK,
                    PMIX_NODE_RANK, PMIX_NODEID, PMIX_HOSTNAME, PMIX_PSET_NAME});
    facts.AddText(PMIX_LOCALITY_STRING, own_segment, rank, kLocalityKey);
    list->AddArray(PMIX_PROC_DATA, facts);
  }
  const auto here = static_cast<int>(own_segment == nullptr ? 0 : job.RanksOn(node_).size());
  Require(OpenPmix::Get().register_nspace(
              job.nspace.c_str(), here, list->infos.data(), list->infos.size(), Call,
              Keep([list, done = std::move(done)](pmix_status_t status) { done(status); })),
          "register a job");
}

void JobRegistry::Introduce(shim::Session& session, const std::string& nspace, Done done) {
  std::unique_lock lock(mutex_);
  Known& known = jobs_[nspace];
  if (known.registered) {
    lock.unlock();
    return done(PMIX_SUCCESS);
  }
  known.waiting.push_back(std::move(done));
  if (known.waiting.size() > 1) return;
  lock.unlock();
  session.data().OpenJob({nspace, /*wait=*/true},
                         [this, &known, nspace](pmix_status_t status, const JobInfo* job) {
                           if (job == nullptr) return AnswerWaiters(nspace, status);
                           known.info = *job;
                           Register(known.info, /*own_segment=*/nullptr,
                                    std::bind_front(&JobRegistry::AnswerWaiters, this, nspace));
                         });
}

void JobRegistry::AnswerWaiters(const std::string& nspace, pmix_status_t status) {
  std::unique_lock lock(mutex_);
  jobs_[nspace].registered = status == PMIX_SUCCESS;
  const std::vector<Done> waiting = std::exchange(jobs_[nspace].waiting, {});
  lock.unlock();
  for (const Done& done : waiting) done(status);
}

const JobInfo& JobRegistry::Find(const std::string& nspace) {
  const std::lock_guard lock(mutex_);
  return jobs_.at(nspace).info;
}

}  // namespace muster::gateway
