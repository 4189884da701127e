// A sandbox in which `muster up` has been run, with four slots.
#pragma once

#include "common/base/posix.h"
#include "tests/support/sandbox.h"

namespace muster::test {

inline constexpr const char* kUntilGo = "echo up; until [ -e go ]; do sleep 0.01; done; echo done";

class Service : public Sandbox {
 protected:
  void SetUp() override { ASSERT_THAT(Muster({"up", "--slots", "4"}), Prints("")); }
  void TearDown() override {
    EXPECT_THAT(Muster({"down"}), Prints(""));
    Sandbox::TearDown();
  }

  // Returns the job's id.
  std::string Submit(int ranks, const std::string& script, const Words& options = {}) const {
    const Outcome outcome =
        Muster(Words{"submit", "-n", std::to_string(ranks)} + options + Words{"sh", "-c", script});
    EXPECT_THAT(outcome, ExitsWith(0));
    return Lines(outcome.out).at(0);
  }

  bool AwaitLog(const std::string& job, const std::string& text, size_t times = 1) const {
    return Eventually([&] { return CountOf(Muster({"logs", job}).out, text) >= times; });
  }

  void Go() const { WriteNewFile(PathOf("go"), "", 0600); }
  std::string NodeName() const { return Execute(Inside({"sh", "-c", "printf %s $(ls home)"})).out; }
};

}  // namespace muster::test
