#include "controller/scheduling/submissions.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "common/base/hash.h"
#include "common/text.h"
#include "controller/scheduling/validation.h"
#include "controller/store/keys.h"

namespace muster::controller {
namespace {

uint64_t DigestOf(const v1::JobSpec& spec) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream out(&sink);
    out.SetSerializationDeterministic(true);  // Maps have no order otherwise.
    spec.SerializeToCodedStream(&out);
  }
  return StableHash(bytes);
}

}  // namespace

void Submissions::Submit(StoredJob job, const std::string& request_id, Reply<JobId> done) {
  if (const absl::Status status = ValidateRequestId(request_id); !status.ok()) return done(status);
  if (const absl::Status status = Validate(job.spec); !status.ok()) return done(status);
  if (request_id.empty())
    return scheduler_.Submit(std::move(job.record), std::move(job.spec), done);
  job.record.set_request_key(keys::Request(job.record.job().user(), request_id));
  job.record.set_spec_digest(DigestOf(job.spec));
  SubmitOnce(std::make_shared<StoredJob>(std::move(job)), std::move(done));
}

void Submissions::SubmitOnce(const std::shared_ptr<StoredJob>& job, Reply<JobId> done) {
  const std::string key = job->record.request_key();
  if (const auto [pending, is_first] = repeats_.try_emplace(key); !is_first) {
    pending->second.emplace_back([this, job, done = std::move(done)] { SubmitOnce(job, done); });
    return;
  }
  const Reply<JobId> finish = [this, key, done = std::move(done)](const absl::StatusOr<JobId>& id) {
    const auto repeats = repeats_.extract(key);
    done(id);
    for (const std::function<void()>& repeat : repeats.mapped()) repeat();
  };
  const auto submit_if_new = [this, job, finish](const auto& earlier) {
    if (!earlier.ok()) return finish(earlier.status());
    if (earlier->empty())
      return scheduler_.Submit(std::move(job->record), std::move(job->spec), finish);
    const JobId id{earlier->front().job_id()};
    if (earlier->front().spec_digest() == job->record.spec_digest()) return finish(id);
    finish(absl::AlreadyExistsError(
        Cat("that request id was used for job ", Number(id), ", which is a different job")));
  };
  ScanRecords<wire::RequestRecord>(store_, Store::Range::Only(key), submit_if_new);
}

}  // namespace muster::controller
