// musterd, the program of the daemons. `muster controller`, `agent`, `operator` and `store` hand
// over to it.

#include "common/program/command_line.h"
#include "common/program/process.h"
#include "daemon/commands.h"

namespace muster::daemon {
namespace {

class DaemonCommandLine : public CommandLine {
 public:
  DaemonCommandLine() : CommandLine("The daemons of a Muster cluster.") {
    AddController();
    AddAgent();
    AddOperator();
    AddStoreCommands();
  }

 private:
  static void AddSize(CLI::App* command, const std::string& name, uint64_t& bytes, int64_t least,
                      const std::string& help) {
    command->add_option(name, bytes, help)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false))
        ->check(CLI::Range(least, INT64_MAX).description(""));
  }

  void AddController() {
    CLI::App* command = Add(app_, "controller", "Run the controller of a cluster",
                            [this] { return RunController(connection_, controller_); });
    command->add_option("--listen", controller_.listen, "unix:PATH or HOST:PORT")
        ->required()
        ->type_name("ADDR");
    command->add_option("--state", controller_.state, "Where jobs and their output are kept")
        ->required()
        ->type_name("DIR|etcd://HOST:PORT[,...][/NAME]");
    AddEtcdCerts(WithSecurity(command), controller_.etcd_certs);
    command
        ->add_option("--policy", controller_.policy,
                     "Limits for users, which are read again when they change")
        ->type_name("FILE");
    command
        ->add_option("--pool", controller_.pools,
                     "Nodes that an autoscaler adds, for which jobs wait; it may be repeated")
        ->type_name("name=NAME,group=NAME,max-nodes=N,slots=N[,...]")
        ->allow_extra_args(false);
    command->add_flag("--in-mpijob", controller_.in_mpijob,
                      "It is the sidecar of an MPIJob's launcher");
    AddWatching(command, controller_.watch);
    AddNodeTimeout(command, controller_.node_timeout);
    command
        ->add_option("--keep-jobs", controller_.keep_jobs,
                     "Finished jobs to keep of each user (default: 10000)")
        ->check(CLI::Range(1, INT32_MAX));
    AddSize(command, "--keep-output", controller_.keep_output_bytes, 2 << 20,
            "Keep only this much of the end of each detached job's output (default: all)");
    AddSize(command, "--name-quota", controller_.name_quota_bytes, 1,
            "What each user may publish (default: 512MiB)");
    AddSize(command, "--etcd-quota", controller_.etcd_quota_bytes, 1 << 20,
            "The --quota-backend-bytes of an etcd before 3.6 (default: 2GiB)");
  }

  // The words are in the order of the enumerators.
  template <class Enum>
  static void AddChoice(CLI::App* command, const std::string& name, Enum& chosen,
                        const std::vector<std::string>& words, const std::string& help) {
    const auto choose = [&chosen, words](const std::string& word) {
      chosen = static_cast<Enum>(std::ranges::find(words, word) - words.begin());
    };
    command->add_option_function<std::string>(name, choose, help)->check(CLI::IsMember(words));
  }

  static void AddWatching(CLI::App* command, WatchFlags& flags) {
    command
        ->add_option("--metrics", flags.metrics,
                     "Serve /metrics, /healthz and /readyz, without TLS")
        ->type_name("HOST:PORT");
    AddChoice(command, "--log-level", flags.log_level, {"debug", "info", "warning", "error"},
              "The least that is logged (default: info)");
    AddChoice(command, "--log-format", flags.log_format, {"text", "json"},
              "The form of each line (default: text)");
  }

  static void AddEtcdCerts(CLI::App* command, std::string& directory) {
    command->add_option("--etcd-certs", directory, "Directory of the certificate for etcd")
        ->type_name("DIR");
  }

  void AddStoreCommands() {
    CLI::App& store = *app_.add_subcommand("store", "Back up a controller's state, or move it")
                           ->require_subcommand(1);
    CLI::App* copy =
        Add(store, "copy", "Copy it to a store that is empty", [this] { return CopyStore(copy_); });
    copy->add_option("FROM", copy_.from, "As a controller's --state; it may be in use")->required();
    copy->add_option("TO", copy_.to, "An empty directory, or an etcd without a store")->required();
    AddEtcdCerts(copy, copy_.etcd_certs);
    copy->add_flag("--insecure", copy_.insecure, "Reach etcd without TLS [MUSTER_INSECURE=1]");
  }

  void AddNodeOptions(CLI::App* command) {
    AddSlots(command, agent_.slots);
    command
        ->add_option("--memory", agent_.memory,
                     "What jobs may ask for in all (default: all there is)")
        ->type_name("SIZE");
    command->add_option("--label", agent_.labels, "For jobs to choose nodes by; it may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    CLI::Option* check = command
                             ->add_option("--health-check", agent_.health_check,
                                          "The node is drained while this fails")
                             ->type_name("COMMAND");
    AddTimeout(command, "--health-interval", agent_.health_interval,
               "Seconds between those checks (default: 60)");
    command->get_option("--health-interval")->needs(check);
    command->add_flag("--in-mpijob", agent_.in_mpijob, "It is the sidecar of an MPIJob's pod");
  }

  void AddAgent() {
    CLI::App* command = WithController(Add(app_, "agent", "Run the agent of a node",
                                           [this] { return RunAgent(connection_, agent_); }));
    command->add_option("--listen", agent_.listen, "Where other agents reach this one")
        ->required()
        ->type_name("ADDR");
    command->add_option("--run-dir", agent_.run_directory, "A local directory for its sockets")
        ->required()
        ->type_name("DIR");
    command->add_option("--name", agent_.name, "The node's name (default: the host's)");
    AddNodeOptions(command);
    AddWatching(command, agent_.watch);
    command->add_flag("--sidecar", agent_.sidecar, "Its keeper and ranks are in another container");
    command->add_flag("--allow-root", agent_.allow_root, "Run the jobs of a certificate for root");
    command
        ->add_option("--users", agent_.users,
                     "Without root: run these users' jobs too, as the agent's user; * is all")
        ->delimiter(',')
        ->type_name("NAME,...");
    command
        ->add_option("--pass-env", agent_.pass_env, "Variables of the agent's that ranks get too")
        ->delimiter(',')
        ->type_name("NAME,...");
    command
        ->add_option("--keeper-grace", agent_.keeper_grace_seconds,
                     "Seconds that ranks outlive their agent (default: 330)")
        ->transform(AsSeconds())
        ->check(CLI::Range(0.0, 86400.0));
    command->add_option("--modex-cutoff", agent_.modex_cutoff,
                        "Ranks from which a fence carries no data (default: 4096)");
    command
        ->add_option("--tree-width", agent_.tree_width,
                     "Children of an agent in a fence; the same on all nodes (default: 8)")
        ->check(CLI::Range(1, 4096));
    command->add_option("--max-direct-nodes", agent_.max_direct_nodes,
                        "Nodes above which gets pass a third node (default: 256)");
  }

  void AddOperator() {
    CLI::App* command = Add(app_, "operator", "Run the MPIJobs of a Kubernetes cluster",
                            [this] { return RunOperator(operator_); });
    const auto add = [command](const char* name, auto& value, const char* type, const char* help) {
      return command->add_option(name, value, help)->type_name(type)->allow_extra_args(false);
    };
    mpijob::OperatorOptions& options = operator_.options;
    mpijob::Settings& pods = options.settings;
    add("--image", pods.image, "IMAGE", "Muster's, for what is added to pods")->required();
    add("--image-pull-policy", pods.pull_policy, "POLICY", "For it (default: IfNotPresent)")
        ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}));
    add("--image-pull-secret", pods.pull_secrets, "NAME", "For it; it may be repeated");
    add("--resources", pods.resources, "JSON", "Of each container that is added");
    add("--gang-scheduler", pods.gang_scheduler, "NAME",
        "Make PodGroups for volcano, or for this scheduler of scheduler-plugins");
    add("--cluster-domain", pods.cluster_domain, "DOMAIN", "Of its DNS (default: cluster.local)");
    add("--namespace", options.space, "NAME", "The only one to serve (default: all)");
    add("--server", options.server, "URL", "The API server (default: that of this pod)");
    add("--service-account", options.account_directory, "DIR",
        "With ca.crt, token and namespace (default: that of this pod)");
    add("--lease", options.lease, "NAME", "By which one leads (default: muster-operator)");
    add("--identity", options.identity, "NAME", "This one's in the lease (default: a random one)");
    AddTimeout(command, "--lease-duration", options.lease_duration,
               "Seconds after which a silent leader is replaced (default: 15)");
    AddWatching(command, operator_.watch);
  }

  ControllerFlags controller_;
  AgentFlags agent_;
  OperatorFlags operator_;
  CopyFlags copy_;
};

}  // namespace
}  // namespace muster::daemon

int main(int argc, char** argv) {
  muster::NormaliseProcess();
  muster::Exit(muster::daemon::DaemonCommandLine().Run(argc, argv));
}
