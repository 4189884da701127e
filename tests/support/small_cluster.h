// A controller and one agent with two slots, on Unix sockets in the sandbox.
#pragma once

#include <csignal>
#include <optional>
#include <string>

#include "tests/support/sandbox.h"

namespace muster::test {

class SmallCluster : public Sandbox {
 protected:
  SmallCluster() { environment_["MUSTER_CONTROLLER"] = "unix:controller.sock"; }

  void TearDown() override {
    EXPECT_TRUE(HasFailure() || Eventually([&] { return ProcessesNamed("shepherd").empty(); }));
    if (HasFailure() && controller_) std::cerr << "--- controller\n" << controller_->err();
    agent_.reset();
    controller_.reset();
    Sandbox::TearDown();
  }

  Command ControllerCommand(const std::string& state, const Words& options = {}) const {
    return MusterCommand(
        Words{"controller", "--listen", "unix:controller.sock", "--insecure", "--state", state} +
        options);
  }

  // It kills the one before.
  void StartController(const std::string& state, const Words& options = {}) {
    ASSERT_TRUE(controller_.emplace(ControllerCommand(state, options))
                    .AwaitErr(state.starts_with("etcd:") ? "leads now" : "listening"));
  }

  void StopController() {
    controller_->Signal(SIGTERM);
    ASSERT_THAT(controller_->Wait(), ExitsWith(0));
    controller_.reset();
  }

  void Start(const std::string& state, const Words& options = {}) {
    StartController(state, options);
    StartAgent();
  }

  void StartAgent() {
    agent_.emplace(MusterCommand(
        {"agent", "--listen", "unix:agent.sock", "--run-dir", "run", "--slots", "2"}));
    ASSERT_TRUE(agent_->AwaitErr("registered"));
  }

  // These two return the job's id.
  std::string Submit(const std::string& script, const Words& options = {}) const {
    const Outcome outcome = Muster(Words{"submit", "-n", "1", "--wait-for-nodes", "90"} + options +
                                   Words{"sh", "-c", script});
    EXPECT_THAT(outcome, ExitsWith(0));
    return outcome.out.substr(0, outcome.out.find('\n'));
  }
  std::string Finish(const std::string& script, const Words& options = {}) const {
    std::string job = Submit(script, options);
    EXPECT_THAT(Muster({"wait", job}), ExitsWith(0));
    return job;
  }

  // The program is $0.
  Outcome Shell(const std::string& script) const {
    return Execute(Inside({"bash", "-c", script, MusterPath()}));
  }

  // Whether the log of a job of one rank, and then the file that it names, are `seq LINES`.
  Outcome CompareWithSeq(const std::string& job, int lines) const {
    return Shell(R"("$0" logs )" + job +
                 R"sh( >all 2>remarks && rest=$(sed -n 's/.*the rest is in //p' remarks) &&
                 cat "$rest/rank.0.out" >>all && seq )sh" +
                 std::to_string(lines) + " | cmp - all");
  }

  std::optional<Process> controller_;
  std::optional<Process> agent_;
};

}  // namespace muster::test
