#include "client-shim/client/data.h"

#include <algorithm>
#include <memory>

#include "client-shim/client/job_facts.h"
#include "client-shim/values/packing.h"
#include "common/base/posix.h"

namespace muster::shim {
namespace {

using local::Patience;

// Set to 0, it makes a rank do without the mapping, as it must where mmap fails.
constexpr const char* kSharedMemoryVariable = "MUSTER_SHARED_MEMORY";

bool IsReserved(std::string_view key) { return key.starts_with("pmix"); }

bool IsOfAnyRank(const Question& question) {
  return question.rank == kAnyRank && !IsReserved(question.key);
}

// The names under which Open MPI 5 and 4.1 ask for the topology.
bool IsTopology(std::string_view key) { return key == "pmix.hwlocxml2" || key == "pmix.ltopo"; }

bool IsPlainText(std::string_view key) {
  return IsTopology(key) || key == PMIX_LOCALITY_STRING || key == PMIX_CPUSET;
}

segment::Name NameInSegment(const Question& question) {
  if (question.key == PMIX_LOCALITY_STRING) return {Scope::kGlobal, question.rank, kLocalityKey};
  if (question.key == PMIX_CPUSET) return {Scope::kGlobal, question.rank, kCpusetKey};
  if (IsTopology(question.key)) return {Scope::kGlobal, kWholeJob, kTopologyKey};
  return {Scope::kGlobal, question.rank, question.key};
}

Finding FindingIn(std::string_view stored, bool is_plain_text) {
  if (is_plain_text) return {PMIX_SUCCESS, NewString(stored)};
  Finding finding;
  finding.status = UnpackValue(stored, finding.value);
  return finding;
}

// A question that owns its text.
struct KeptQuestion {
  explicit KeptQuestion(const Question& original)
      : nspace(original.nspace),
        key(original.key),
        node_name(original.node_name.value_or("")),
        rest(original) {}

  Question View() const {
    Question question = rest;
    question.nspace = nspace;
    question.key = key;
    if (question.node_name) question.node_name = node_name;
    return question;
  }

  std::string nspace;
  std::string key;
  std::string node_name;
  Question rest;
};

}  // namespace

Data::Data(Connection& connection, Rank self, JobInfo job, const Fd& segment)
    : connection_(connection),
      self_(self),
      job_directory_(GetEnv(local::kJobDirectoryVariable)),
      own_(AddJob(std::move(job), segment)) {
  own_->here = own_->info.map.RanksOn(own_->info.map.NodeOf(self));
}

std::shared_ptr<Data::Job> Data::AddJob(JobInfo info, const Fd& segment) {
  Job& job = *jobs_.emplace_back(new Job);
  job.info = std::move(info);
  if (GetEnv(kSharedMemoryVariable) != "0") job.segment = segment::Reader::Map(segment.get());
  return jobs_.back();
}

std::shared_ptr<Data::Job> Data::FindJob(std::string_view nspace) {
  for (const std::shared_ptr<Job>& job : jobs_) {
    if (job->info.nspace == nspace) return job;
  }
  return nullptr;
}

void Data::OpenJob(const local::OpenJob& request, JobDone done) {
  std::unique_lock lock(mutex_);
  if (const std::shared_ptr<Job> job = FindJob(request.nspace)) {
    lock.unlock();
    return connection_.Post([job, done = std::move(done)] { done(PMIX_SUCCESS, &job->info); });
  }
  lock.unlock();
  connection_.Send(request, [this, done = std::move(done)](Answer& answer) {
    if (answer.status != PMIX_SUCCESS) return done(answer.status, nullptr);
    std::optional<JobInfo> info = Decode<JobInfo>(answer.payload);
    if (!info) return done(PMIX_ERR_COMM_FAILURE, nullptr);
    std::unique_lock relock(mutex_);
    std::shared_ptr<Job> job = FindJob(info->nspace);
    if (job == nullptr) {
      job = AddJob(*std::move(info), answer.fd);
      job->here = job->info.RanksOn(own_node());
    }
    relock.unlock();
    done(PMIX_SUCCESS, &job->info);
  });
}

void Data::Put(std::optional<Scope> scope, std::string_view key, std::string packed) {
  const std::lock_guard lock(mutex_);
  if (scope) staged_.push_back({*scope, std::string(key), packed});
  private_.Set({self_, key, own_->info.nspace}, std::move(packed));
}

void Data::StoreInternal(const PrivateStore::Name& name, std::string packed) {
  const std::lock_guard lock(mutex_);
  private_.Set(name, std::move(packed));
}

pmix_status_t Data::Commit() {
  pmix_status_t status = PMIX_SUCCESS;
  connection_.Await([&](const std::function<void()>& finish) {
    // Sending under the lock keeps the commits of several threads in the order of their puts.
    const std::lock_guard lock(mutex_);
    std::vector<local::Commit> commits(1);
    size_t bytes = 0;
    for (const Staged& put : staged_) {
      const size_t put_bytes = put.key.size() + put.value.size() + sizeof(local::Entry);
      if (bytes > 0 && bytes + put_bytes > local::kMaxValueBytes) {
        commits.emplace_back();
        bytes = 0;
      }
      commits.back().entries.push_back({put.scope, put.key, put.value});
      bytes += put_bytes;
    }
    for (const local::Commit& commit : commits) {
      connection_.Send(commit,
                       [&status, finish, last = &commit == &commits.back()](Answer& answer) {
                         if (status == PMIX_SUCCESS) status = answer.status;
                         if (last) finish();
                       });
    }
    staged_.clear();
  });
  return status;
}

void Data::Fence(const local::Fence& fence, Also also, Connection::Done done) {
  const auto passed = [this, also, members = fence.members,
                       done = std::move(done)](Answer& answer) {
    if (answer.status == PMIX_SUCCESS) {
      const std::lock_guard lock(mutex_);
      for (const local::Members& some : members) {
        also == Also::kDisconnect ? Forget(some.nspace) : NoteFenced(some);
      }
    }
    done(answer);
  };
  if (also != Also::kNothing)
    return connection_.Send(local::Connect{fence, also == Also::kConnect}, passed);
  connection_.Send(fence, passed);
}

// A program may meet thousands of jobs in turn. One that it meets again is opened again.
void Data::Forget(const std::string& nspace) {
  if (nspace == own_->info.nspace) return;
  std::erase_if(jobs_, [&](const std::shared_ptr<Job>& job) { return job->info.nspace == nspace; });
  std::erase_if(fenced_, [&](const Fenced& fenced) { return fenced.nspace == nspace; });
}

void Data::NoteFenced(const local::Members& members) {
  for (Fenced& fenced : fenced_) {
    if (fenced.nspace == members.nspace) return fenced.ranks.Add(members.ranks);
  }
  fenced_.emplace_back(Fenced{members.nspace}).ranks.Add(members.ranks);
}

Patience Data::PatienceFor(const Question& question) const {
  const bool from_self = question.rank == self_ && question.nspace == own_->info.nspace;
  // The runtime supplies reserved keys and job-wide ones before any rank starts, or never.
  if (from_self || question.rank >= kWholeJob || IsReserved(question.key)) return Patience::kNone;
  if (!question.may_wait) return question.refresh ? Patience::kAskOwner : Patience::kNone;
  const bool fenced = std::any_of(fenced_.begin(), fenced_.end(), [&](const Fenced& with) {
    return with.nspace == question.nspace && with.ranks.Contains(question.rank);
  });
  return fenced && !question.must_wait ? Patience::kAskOwner : Patience::kWait;
}

std::optional<Finding> Data::FindFact(const Job& job, const Question& question) const {
  const JobInfo& info = job.info;
  const bool own = &job == own_.get();
  Subject subject{.job = info, .node = question.node_name.value_or(own_node())};
  if (own) subject.job_directory = job_directory_;
  if (question.rank < kWholeJob) subject.rank = question.rank;
  if (question.rank == kAnyRank && own) subject.rank = self_;
  if (question.node_name || question.node_index) subject.rank.reset();
  std::string indexed_node;
  if (question.node_index) {
    if (static_cast<uint64_t>(*question.node_index) >= info.nodes.size()) return Finding{};
    subject.node = indexed_node = info.nodes[*question.node_index];
  }
  const uint64_t app =
      question.app.value_or(info.AppIndexOf(subject.rank.value_or(own ? self_ : 0)));
  if (app >= info.apps.size()) return Finding{};
  subject.app = app;
  pmix_value_t* value = FactAbout(subject, question.key);
  return value == nullptr ? std::nullopt : std::optional(Finding{PMIX_SUCCESS, value});
}

std::optional<Finding> Data::FindInSegment(Job& job, const Question& question) const {
  if (!job.segment) return std::nullopt;
  segment::Reader& segment = *job.segment;
  const segment::Name name = NameInSegment(question);
  const bool remote = name.owner < kWholeJob && !job.here.Contains(name.owner);
  if (remote && (question.refresh || !segment.IsCurrent(name.owner))) {
    // One who may not wait takes what is here, unless a fence was asked to bring more.
    const bool owed = segment.header().collection_owed != 0 && !IsReserved(question.key);
    if (owed || PatienceFor(question) != Patience::kNone) return std::nullopt;
  }
  if (const segment::Record* record = segment.Find(name)) {
    return FindingIn(record->value(), IsPlainText(question.key));
  }
  if (segment.lost()) {
    job.segment.reset();
    return std::nullopt;
  }
  if (IsOfAnyRank(question) && segment.header().collection_owed != 0) return std::nullopt;
  const Patience patience = PatienceFor(question);
  const bool certain = patience == Patience::kNone || (patience == Patience::kAskOwner && !remote);
  return certain ? std::optional(Finding{}) : std::nullopt;
}

std::optional<Finding> Data::TryGet(const Question& question) {
  const std::lock_guard lock(mutex_);
  if (const std::string* packed = private_.Find({question.rank, question.key, question.nspace})) {
    return FindingIn(*packed, /*is_plain_text=*/false);
  }
  const std::shared_ptr<Job> job = FindJob(question.nspace);
  if (job == nullptr) return std::nullopt;
  if (question.rank >= job->info.size() && question.rank < kWholeJob) {
    return Finding{PMIX_ERR_BAD_PARAM};
  }
  if (IsReserved(question.key) || question.rank >= kWholeJob) {
    if (std::optional<Finding> fact = FindFact(*job, question)) return fact;
  }
  return FindInSegment(*job, question);
}

void Data::Get(const Question& question, std::function<void(Finding)> done) {
  const local::OpenJob open{std::string(question.nspace), question.may_wait, question.timeout_ms};
  OpenJob(open, [this, kept = KeptQuestion(question), done = std::move(done)](pmix_status_t status,
                                                                              const JobInfo* job) {
    if (const std::optional<Finding> finding = TryGet(kept.View())) return done(*finding);
    if (status != PMIX_SUCCESS) return done({status});
    if (!IsOfAnyRank(kept.View())) return AskAgent(kept.View(), done);
    Question of_first = kept.View();
    of_first.rank = 0;
    of_first.may_wait = false;
    AskEachRank(of_first, job->size(), done);
  });
}

// Above the modex cutoff, a fence has not brought the data of other nodes.
void Data::AskEachRank(const Question& question, uint32_t ranks,
                       std::function<void(Finding)> done) {
  Get(question,
      [this, kept = KeptQuestion(question), ranks, done = std::move(done)](Finding finding) {
        Question next = kept.View();
        if (finding.status != PMIX_ERR_NOT_FOUND || ++next.rank == ranks) return done(finding);
        AskEachRank(next, ranks, done);
      });
}

void Data::AskAgent(const Question& question, std::function<void(Finding)> done) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Job> job = FindJob(question.nspace);
  if (job == nullptr) {  // Another thread has just disconnected from it.
    lock.unlock();
    return Get(question, std::move(done));
  }
  const segment::Name name = NameInSegment(question);
  const local::Get request{.nspace = job->info.nspace,
                           .rank = name.owner,
                           .key = std::string(name.key),
                           .patience = PatienceFor(question),
                           .refresh = question.refresh,
                           .send_value = !job->segment,
                           .timeout_ms = question.timeout_ms};
  lock.unlock();
  connection_.Send(request, [this, job, request, kept = KeptQuestion(question),
                             done = std::move(done)](Answer& answer) {
    if (answer.status != PMIX_SUCCESS) return done({answer.status});
    if (request.send_value) return done(FindingIn(answer.payload, IsPlainText(kept.key)));
    std::unique_lock relock(mutex_);
    const segment::Record* record =
        job->segment ? job->segment->Find(NameInSegment(kept.View())) : nullptr;
    if (record == nullptr) {  // The segment has outgrown what this process can map.
      job->segment.reset();
      relock.unlock();
      return AskAgent(kept.View(), done);
    }
    const Finding finding = FindingIn(record->value(), IsPlainText(kept.key));
    relock.unlock();
    done(finding);
  });
}

}  // namespace muster::shim
