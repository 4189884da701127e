// Who is let in, and what the others are told.

#include <absl/time/clock.h>

#include <filesystem>

#include "common/transport/certificates.h"
#include "tests/cluster/cluster.h"

namespace muster::test {
namespace {

using ::testing::Not;

class SecurityTest : public Cluster {
 protected:
  // Our own client checks its certificate first. This one shows what the controller does.
  Outcome Grpcurl(const Words& options,
                  const std::string& method = "muster.v1.Nodes/ListNodes") const {
    return Execute(Inside(Words{ToolPath("grpcurl/bin/grpcurl"), "-connect-timeout", "2", "-cacert",
                                "ca/ca.crt", "-authority", "controller.muster"} +
                          options + Words{kController, method}));
  }
  static Words With(const std::string& certs) {
    return {"-cert", certs + "/tls.crt", "-key", certs + "/tls.key"};
  }

  void IssueForeignAndExpired() const {
    ASSERT_THAT(Muster({"certs", "init", "other-ca"}), Prints(""));
    Issue("admin:root", "foreign", "other-ca");
    const transport::CertificateRequest expired{{rpc::Role::kAdmin, "root"},
                                                absl::Now() - absl::Hours(24)};
    ASSERT_TRUE(transport::IssueCertificate(PathOf("ca"), expired, PathOf("expired")).ok());
  }
};

TEST_F(SecurityTest, DaemonsDoNotStartOnTcpWithoutACertificateOfTheirRole) {
  const Words controller = {"controller", "--listen", kController, "--state", "state"};
  const Words agent = {"agent", "--listen", "head:7001", "--run-dir", "run"};
  EXPECT_THAT(As("", controller), FailsWith(125, "needs a certificate"));
  EXPECT_THAT(As("", agent), FailsWith(125, "needs a certificate"));
  EXPECT_THAT(As("agent", controller),
              FailsWith(125, "needs a certificate for the role 'controller'"));
  EXPECT_THAT(As("alice", agent), FailsWith(125, "needs a certificate for the role 'agent'"));
}

TEST_F(SecurityTest, ABadCertificateIsRefusedWithTheReason) {
  StartController();
  IssueForeignAndExpired();
  EXPECT_THAT(As("", {"nodes"}), FailsWith(125, "needs a certificate"));
  EXPECT_THAT(As("", {"nodes", "--insecure"}), FailsWith(125, "without a certificate"));
  EXPECT_THAT(As("foreign", {"nodes"}), FailsWith(125, "another CA"));
  EXPECT_THAT(As("expired", {"nodes"}), FailsWith(125, "certificate has expired"));
  std::filesystem::copy(PathOf("ca/ca.crt"), PathOf("foreign/ca.crt"),
                        std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(As("foreign", {"nodes"}), FailsWith(125, "it was issued by another CA"));
  EXPECT_THAT(As("agent", {"ps"}),
              FailsWith(125, "needs the role 'user', but the certificate is for 'agent'"));
}

TEST_F(SecurityTest, TheControllerItselfRefusesThem) {
  MUSTER_REQUIRE(Exists(ToolPath("grpcurl/bin/grpcurl")), "conda-forge's grpcurl is not installed");
  StartController();
  IssueForeignAndExpired();
  EXPECT_THAT(Grpcurl(With("alice")), ExitsWith(0));
  EXPECT_THAT(Grpcurl({}), Not(ExitsWith(0)));
  EXPECT_TRUE(controller_->AwaitErr("peer did not return a certificate"));
  EXPECT_THAT(Grpcurl(With("foreign")), Not(ExitsWith(0)));
  EXPECT_THAT(Grpcurl(With("expired")), Not(ExitsWith(0)));
  EXPECT_TRUE(controller_->AwaitErr("certificate verify failed"));
  EXPECT_THAT(Grpcurl(With("alice"), "muster.internal.v1.Control/Session").err,
              HasSubstr("needs the role 'agent', but the certificate is for 'user:alice'"));
}

TEST_F(SecurityTest, AnAgentCannotPassForTheControllerOrAnotherNode) {
  StartController();
  Issue("agent:n2", "only-n2");
  EXPECT_THAT(Execute(AgentCommand(1, {"--certs", "only-n2"})),
              FailsWith(125, "is not for node 'n1'"));
  agents_.try_emplace(2, Inside({"on-host", "n2", MusterPath(), "agent", "--listen", "n2:7001",
                                 "--run-dir", "run", "--certs", "only-n2"}));
  ASSERT_TRUE(AwaitIdleNodes(1));
  EXPECT_THAT(Muster({"nodes", "--controller", "n2:7001"}),
              FailsWith(125, "its certificate is not for the role 'controller'"));
}

TEST_F(SecurityTest, CertificatesAreRenewedWithoutARestartEvenFromAnotherAuthority) {
  StartAll();
  Process exchange(Exchange());
  ASSERT_TRUE(GoesOn(exchange));
  WriteScript(PathOf("controller/tls.key"), "half a key");
  ASSERT_TRUE(controller_->AwaitErr("keeping the certificates that were in force"));
  EXPECT_THAT(Muster({"nodes"}), ExitsWith(0));

  ASSERT_THAT(Muster({"certs", "init", "next-ca"}), Prints(""));
  for (const auto& [holder, directory] :
       Variables{{"controller", "controller"}, {"agent", "agent"}, {"admin:root", "admin"}}) {
    Issue(holder, "next", "next-ca");
    ASSERT_THAT(Execute(Inside({"sh", "-c", "mv next/* " + directory})), Prints(""));
  }
  ASSERT_TRUE(controller_->AwaitErr("again"));
  for (const auto& [host, agent] : agents_) ASSERT_TRUE(agent.AwaitErr("read agent again"));
  EXPECT_THAT(Muster({"nodes"}), ExitsWith(0));
  EXPECT_THAT(As("alice", {"nodes"}), FailsWith(125, "another CA"));
  StartAgent(1);
  ASSERT_TRUE(GoesOn(exchange));
  Stop(exchange);
}

TEST_F(SecurityTest, ARevokedCertificateIsTurnedAwayAlsoInTheMiddleOfACall) {
  Issue("agent:n1", "only-n1");
  StartController();
  StartAgent(1, {"--certs", "only-n1"});
  Process waiting(CommandAs("alice", {"lookup", "--wait", "never"}));
  ASSERT_TRUE(AwaitIdleNodes(1));
  for (const char* holder : {"alice", "only-n1/tls.crt", "alice"})
    ASSERT_THAT(Muster({"certs", "revoke", "--ca", "ca", holder}), Prints(""));
  std::filesystem::copy(PathOf("ca/ca.crl"), PathOf("controller"));
  EXPECT_THAT(waiting.Wait(), FailsWith(125, "the certificate of 'user:alice' has been revoked"));
  EXPECT_THAT(agents_.at(1).Wait(), FailsWith(125, "has been revoked"));
  agents_.clear();
  EXPECT_THAT(As("alice", {"nodes"}), FailsWith(125, "has been revoked"));
  Issue("user:alice", "alice-again");
  EXPECT_THAT(As("alice-again", {"nodes"}), ExitsWith(0));

  ASSERT_THAT(Muster({"certs", "revoke", "--ca", "ca", "controller"}), Prints(""));
  std::filesystem::copy(PathOf("ca/ca.crl"), PathOf("admin"));
  EXPECT_THAT(Muster({"nodes"}), FailsWith(125, "its certificate has been revoked"));
}

TEST_F(SecurityTest, OnlyTheConfiguredAddressIsBound) {
  StartController();
  const Words sockets = Lines(
      Execute(Inside({"ss", "--no-header", "--listening", "--tcp", "--udp", "--numeric"})).out);
  EXPECT_THAT(sockets,
              ::testing::ElementsAre(::testing::ContainsRegex(R"(10\.77\.0\.254\]?:7000)")));
  EXPECT_THAT(As("controller", {"controller", "--listen", kController, "--state", "other"}),
              FailsWith(125, "Address already in use"));
}

TEST_F(SecurityTest, InsecureModeMustBeAskedForAndThenWorks) {
  environment_["MUSTER_CERTS"] = "";
  environment_["MUSTER_INSECURE"] = "1";
  controller_.emplace(MusterCommand({"controller", "--listen", kController, "--state", "state"}));
  agents_.try_emplace(1, MusterCommand({"agent", "--listen", "head:0", "--run-dir", "run"}));
  ASSERT_TRUE(AwaitIdleNodes(1));
  EXPECT_THAT(controller_->err(), HasSubstr("without TLS"));
  EXPECT_THAT(Execute(Script(1, "echo plain")), Prints("plain\n"));
}

}  // namespace
}  // namespace muster::test
