#include "cli/commands/dry_run.h"

#include "agent/jobs/variables.h"
#include "agent/keeper/probing.h"
#include "cli/dialects/mpi_installations.h"
#include "common/check.h"
#include "common/program/report.h"
#include "common/rpc/public_methods.h"

namespace muster::cli {
namespace {

// By this host's files. Each node goes by its own.
void ShowSpared(const v1::JobSpec& spec) {
  for (const v1::App& app : spec.apps()) {
    keeper::Environment environment;
    environment.Apply(agent::AskedVariables(spec, app));
    const keeper::ProgramKind kind = keeper::ExamineProgram(FindProgram(FromText(app.argv(0))),
                                                            environment.Get("LD_LIBRARY_PATH"));
    std::string settings;
    for (const keeper::EnvironmentEdit& each :
         keeper::SettingsAgainstProbing(kind, environment, Cat("$", local::kJobDirectoryVariable)))
      settings += Cat(" ", each.name, "=", each.value);
    if (!settings.empty()) {
      Remark(Cat("no node has a fabric or a GPU, so ", app.argv(0), " gets", settings,
                 "; --probe-transports turns that off"));
    }
  }
}

}  // namespace

absl::Status ShowPlan(Client& client, const v1::JobSpec& spec) {
  // This call finds the controller that leads.
  MUSTER_RETURN_IF_ERROR(client.Call(rpc::kListNodes, {}).status());
  v1::PlanRequest request;
  *request.mutable_spec() = spec;
  absl::Status outcome;
  bool shows_spared = !spec.probe_transports() && !spec.output().json();
  const auto show = [&](v1::PlanResponse& node) {
    const std::string drawing = std::move(*node.mutable_drawing());
    node.clear_drawing();
    shows_spared = shows_spared && node.lacks_devices();
    outcome.Update(spec.output().json() ? PrintJson(node, JsonLayout::kOneLine) : Print(drawing));
  };
  const rpc::ScopedStream call = rpc::CallForStream(client.channel(), rpc::kPlan, request, show,
                                                    [&](const absl::Status& status) {
                                                      outcome.Update(client.Explain(status));
                                                      client.loop().Stop();
                                                    });
  outcome.Update(client.Run());
  if (outcome.ok() && shows_spared) ShowSpared(spec);
  return outcome;
}

}  // namespace muster::cli
