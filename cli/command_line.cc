// The command line of every command but run and submit.

#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <functional>

#include "cli/commands.h"
#include "cli/job_list.h"
#include "cli/report.h"
#include "cli/run/options.h"
#include "common/job_model.h"
#include "common/spec/words.h"
#include "common/text.h"

namespace muster::cli {
namespace {

constexpr int kMaxDays = 36'500;

CLI::Validator AsSeconds() {
  return {[](std::string& text) {
            const absl::StatusOr<double> seconds = spec::ReadDuration(text);
            if (seconds.ok()) text = std::to_string(*seconds);
            return Cat(seconds.status().message());
          },
          ""};
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "muster " MUSTER_VERSION);
    app_.require_subcommand(0, 1);
    AddJobCommands();
    AddMeetingCommands();
    AddNodeCommands();
    AddServiceCommands();
    AddSetupCommands();
    AddController();
    AddAgent();
    AddCertificateCommands();
    AddStoreCommands();
  }

  int Run(int argc, char** argv) {
    if (argc > 1 && LacksRun({argv + 1, argv + argc})) {
      return ExitStatusOf(
          absl::InvalidArgumentError(Cat("a command is needed; did you mean 'muster run ",
                                         absl::StrJoin(argv + 1, argv + argc, " "), "'?")));
    }
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      return ExitStatusOf(absl::InvalidArgumentError(Cat(error.what(), "; see --help")));
    }
    if (action_) return action_();
    std::cerr << app_.help();
    return kExitUsage;
  }

 private:
  // Whether the words name no command, and begin as those of `muster run` would.
  bool LacksRun(const std::vector<std::string>& words) const {
    const auto is_named = [&](const CLI::App* command) {
      return std::ranges::count(words, command->get_name()) > 0;
    };
    const std::string first = words.front().substr(0, words.front().find('='));
    if (!first.starts_with('-')) return first.find('/') != std::string::npos;
    return app_.get_option_no_throw(first) == nullptr && FindOption(first) != nullptr &&
           app_.get_subcommands(is_named).empty();
  }

  // `action` returns an exit status, or an absl::Status.
  template <class Action>
  CLI::App* Add(CLI::App& parent, const std::string& name, const std::string& help, Action action) {
    return parent.add_subcommand(name, help)->callback([this, action] {
      action_ = [action] {
        if constexpr (std::is_same_v<decltype(action()), int>) {
          return action();
        } else {
          return ExitStatusOf(action());
        }
      };
    });
  }

  CLI::App* WithSecurity(CLI::App* command) {
    command
        ->add_option("--certs", connection_.certs,
                     "Directory of the certificate, for TCP [MUSTER_CERTS]")
        ->type_name("DIR");
    command->add_flag("--insecure", connection_.insecure,
                      "Use TCP without TLS [MUSTER_INSECURE=1]");
    return command;
  }

  CLI::App* WithController(CLI::App* command) {
    command
        ->add_option("--controller", connection_.controller,
                     "unix:PATH or HOST:PORT, or a list with commas [MUSTER_CONTROLLER]")
        ->type_name("ADDR");
    return WithSecurity(command);
  }

  template <class Action>
  CLI::App* AddForJob(const std::string& name, const std::string& help, Action action) {
    CLI::App* command = Add(app_, name, help, action);
    command->add_option("JOB", job_id_, "The job's id")->required();
    return WithController(command);
  }

  // `action` is given the ids.
  template <class Action>
  CLI::App* AddForJobs(const std::string& name, const std::string& help, Action action) {
    CLI::App* command = Add(app_, name, help, [this, action] {
      const absl::StatusOr<std::vector<uint64_t>> ids = ParseJobIds(words_);
      return ids.ok() ? action(*ids) : ExitStatusOf(ids.status());
    });
    command->add_option("JOB", words_, "The jobs' ids, or ranges such as 3-7")->required();
    return WithController(command);
  }

  void AddJobCommands() {
    app_.add_subcommand("run", "Run a job and stay with it");
    app_.add_subcommand("submit", "Queue a job and print its id");

    CLI::App* ps =
        Add(app_, "ps", "List jobs, or show one", [this] { return Ps(connection_, ps_); });
    ps->add_option("JOB", ps_.job_id, "The job's id");
    ps->add_flag("-a,--all", ps_.all, "Include finished jobs");
    WithController(ps)->add_flag("--json", ps_.json, "Print JSON");

    AddForJobs("wait", "Wait for jobs and exit with the status of the first that has failed",
               [this](const auto& ids) { return Wait(connection_, ids); });
    AddForJob("logs", "Print a job's output", [this] {
      return Logs(connection_, job_id_, follow_);
    })->add_flag("-f,--follow", follow_, "Go on until the job has finished");
    AddForJob("attach", "Follow a job's output and exit with its status", [this] {
      return Attach(connection_, job_id_, with_stdin_);
    })->add_flag("--stdin", with_stdin_, "Send stdin to a job that was submitted with --stdin");
    AddForJob("why", "Say what a job waits for, or why it failed", [this] {
      return Why(connection_, job_id_, json_);
    })->add_flag("--json", json_, "Print JSON");
    AddForJob("trace", "Print a job's timeline, as JSON for Perfetto",
              [this] { return Trace(connection_, job_id_); });
    AddForJobs("release", "Let ranks that are held for a debugger go on",
               [this](const auto& ids) { return Release(connection_, ids); });
    AddForJobs("kill", "End jobs",
               [this](const auto& ids) { return Kill(connection_, ids, signal_); })
        ->add_option("-s,--signal", signal_, "Only send this signal to every rank")
        ->type_name("SIGNAL");
    AddForJobs("rm", "Forget finished jobs, and delete their kept output",
               [this](const auto& ids) { return Remove(connection_, ids); });
  }

  void AddMeetingCommands() {
    for (const bool connected : {true, false}) {
      WithController(
          Add(app_, connected ? "connect" : "disconnect",
              connected ? "Make running jobs share their failures" : "Undo that",
              [this, connected] { return SetConnected(connection_, job_ids_, connected); }))
          ->add_option("JOB", job_ids_, "The jobs' ids")
          ->required()
          ->expected(2, -1);
    }
    const auto with_key = [this](CLI::App* command) {
      command->add_option("KEY", key_, "The name")->required();
      return WithController(command);
    };
    with_key(Add(app_, "publish", "Publish a name until it is unpublished",
                 [this] { return Publish(connection_, key_, value_); }))
        ->add_option("VALUE", value_, "Its value")
        ->required();
    CLI::App* lookup = with_key(Add(app_, "lookup", "Print the value of a name",
                                    [this] { return Lookup(connection_, key_, wait_, timeout_); }));
    lookup->add_option("--timeout", timeout_, "Seconds to wait at most")
        ->transform(AsSeconds())
        ->check(CLI::Range(0.0, 1e9))
        ->needs(lookup->add_flag("--wait", wait_, "Wait for it to be published"));
    with_key(
        Add(app_, "unpublish", "Remove a name", [this] { return Unpublish(connection_, key_); }));
  }

  void AddNodeCommands() {
    WithController(Add(app_, "nodes", "List nodes", [this] {
      return Nodes(connection_, json_);
    }))->add_flag("--json", json_, "Print JSON");
    for (const bool drained : {true, false}) {
      WithController(
          Add(app_, drained ? "drain" : "resume",
              drained ? "Keep new jobs off a node" : "Let a drained node take jobs again",
              [this, drained] { return SetDrained(connection_, node_, drained); }))
          ->add_option("NODE", node_, "The node's name")
          ->required();
    }
  }

  static void AddSlots(CLI::App* command, uint32_t& slots) {
    command->add_option("--slots", slots, "Ranks to run at once (default: one for each core)")
        ->check(CLI::Range(1, 16384));
  }

  static void AddNodeTimeout(CLI::App* command, absl::Duration& timeout) {
    command
        ->add_option_function<double>(
            "--node-timeout", [&timeout](double seconds) { timeout = absl::Seconds(seconds); },
            "Seconds of silence after which a node is lost (default: 300)")
        ->transform(AsSeconds())
        ->check(CLI::Range(0.1, 86400.0));
  }

  static void AddSize(CLI::App* command, const std::string& name, uint64_t& bytes, int64_t least,
                      const std::string& help) {
    command->add_option(name, bytes, help)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false))
        ->check(CLI::Range(least, INT64_MAX).description(""));
  }

  void AddServiceCommands() {
    CLI::App* up =
        Add(app_, "up", "Start this user's background service", [this] { return Up(up_); });
    AddSlots(up, up_.slots);
    up->add_option("--hosts", up_.hosts, "Start its agents on these hosts, over ssh")
        ->type_name("HOST[:SLOTS],...");
    up->add_option("--hostfile", up_.host_file, "Or on those of a file")->type_name("FILE");
    up->add_option("--launch-agent", up_.ssh.command, "Use this in place of ssh")
        ->type_name("COMMAND");
    up->add_option_function<double>(
          "--launch-timeout", [this](double seconds) { up_.ssh.timeout = absl::Seconds(seconds); },
          "Seconds for every host to answer (default: 30)")
        ->transform(AsSeconds())
        ->check(CLI::Range(0.1, 86400.0));
    AddNodeTimeout(up, up_.ssh.node_timeout);
    // What is run on those hosts.
    Add(app_, "guest-agent", "", [this] { return RunGuestAgent(file_); })
        ->group("")
        ->add_option("FILE", file_);
    Add(app_, "down", "End its jobs and stop it", [] { return Down(); });
  }

  void AddSetupCommands() {
    app_.add_subcommand("doctor", "Say whether a job will work");
    Add(app_, "examine-host", "",
        [this] {
          return ExamineHost(words_.front(), {words_.begin() + 1, words_.end()});
        })
        ->group("")
        ->add_option("WORD", words_)
        ->required();
    Add(app_, "meet-hosts", "", [] { return MeetOtherHosts(); })->group("");
    Add(app_, "links", "Make mpirun and mpiexec call Muster",
        [this] { return MakeLinks(directory_); })
        ->add_option("DIR", directory_, "Where to put the links")
        ->required();
    Add(app_, "singleton-relay", "", [this] { return RelayForSingleton(port_); })
        ->group("")
        ->add_option("PORT", port_);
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
    copy->add_option("TO", copy_.to, "The same")->required();
    AddEtcdCerts(copy, copy_.etcd_certs);
    copy->add_flag("--insecure", copy_.insecure, "Reach etcd without TLS [MUSTER_INSECURE=1]");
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
    AddSlots(command, agent_.slots);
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

  void AddCertificateCommands() {
    CLI::App& certs =
        *app_.add_subcommand("certs", "Make a certificate authority and issue from it")
             ->require_subcommand(1);
    CLI::App* init = Add(certs, "init", "Make an authority", [this] {
      return transport::CreateAuthority(directory_, absl::Hours(24) * days_.value_or(3650));
    });
    init->add_option("DIR", directory_, "Where to put ca.crt and ca.key")->required();
    init->add_option("--days", days_, "How long it is valid (default: 3650)")
        ->check(CLI::Range(1, kMaxDays));

    CLI::App* issue = Add(certs, "issue", "Issue a certificate", [this] { return Issue(); });
    issue->add_option("HOLDER", holder_, "controller, agent, agent:NODE, user:NAME or admin:NAME")
        ->required();
    issue->add_option("DIR", directory_, "Where to put ca.crt, tls.crt and tls.key")->required();
    issue->add_option("--ca", authority_, "The authority's directory")
        ->required()
        ->type_name("DIR");
    issue->add_option("--days", days_, "How long it is valid (default: 365)")
        ->check(CLI::Range(1, kMaxDays));
    issue->add_option("--host", hosts_, "A daemon's name or IP address, for other gRPC clients")
        ->allow_extra_args(false);

    CLI::App* revoke = Add(certs, "revoke", "Add a certificate to the authority's ca.crl", [this] {
      const bool is_directory = std::filesystem::is_directory(directory_);
      return transport::RevokeCertificate(authority_,
                                          is_directory ? directory_ + "/tls.crt" : directory_);
    });
    revoke->add_option("CERTIFICATE", directory_, "Its file, or the directory of that")->required();
    revoke->add_option("--ca", authority_, "The authority's directory")
        ->required()
        ->check(CLI::ExistingDirectory)
        ->type_name("DIR");
  }

  absl::Status Issue() const {
    const std::optional<rpc::Identity> identity = rpc::Identity::FromCommonName(holder_);
    if (!identity) {
      return absl::InvalidArgumentError(Cat(
          "'", holder_, "' is none of controller, agent, agent:NODE, user:NAME and admin:NAME"));
    }
    const absl::Time expiry = absl::Now() + absl::Hours(24) * days_.value_or(365);
    return transport::IssueCertificate(authority_, {*identity, expiry, hosts_}, directory_);
  }

  CLI::App app_{"Muster starts MPI jobs and wires them up.", "muster"};
  std::function<int()> action_;

  ConnectionFlags connection_;
  PsFlags ps_;
  UpFlags up_;
  ControllerFlags controller_;
  AgentFlags agent_;
  CopyFlags copy_;
  uint64_t job_id_ = 0;
  std::vector<uint64_t> job_ids_;
  std::vector<std::string> words_;
  std::string key_;
  std::string value_;
  bool wait_ = false;
  double timeout_ = 0;
  uint16_t port_ = 0;
  bool follow_ = false;
  bool with_stdin_ = false;
  bool json_ = false;
  std::string signal_;
  std::string node_;
  std::string directory_;
  std::string file_;
  std::string authority_;
  std::string holder_;
  std::vector<std::string> hosts_;
  std::optional<int> days_;
};

}  // namespace

int Dispatch(int argc, char** argv) { return CommandLine().Run(argc, argv); }

}  // namespace muster::cli
