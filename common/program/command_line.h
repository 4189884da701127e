// What the command lines of muster and musterd have in common.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>

#include "common/program/report.h"
#include "common/program/settings.h"
#include "common/spec/words.h"
#include "common/text.h"

namespace muster {

class CommandLine {
 public:
  // Returns the exit status.
  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ExtrasError& /*names_them_in_reverse*/) {
      return ExitStatusOf(
          absl::InvalidArgumentError(Cat("this command does not take '",
                                         app_.remaining(/*recurse=*/true).at(0), "'; see --help")));
    } catch (const CLI::ParseError& error) {
      return ExitStatusOf(absl::InvalidArgumentError(Cat(error.what(), "; see --help")));
    }
    if (action_) return action_();
    std::cerr << app_.help();
    return kExitUsage;
  }

 protected:
  explicit CommandLine(const std::string& description) : app_(description, "muster") {
    app_.set_version_flag("--version", "muster " MUSTER_VERSION);
    app_.require_subcommand(0, 1);
  }

  static CLI::Validator AsSeconds() {
    return {[](std::string& text) {
              const absl::StatusOr<double> seconds = spec::ReadDuration(text);
              if (seconds.ok()) text = std::to_string(*seconds);
              return Cat(seconds.status().message());
            },
            ""};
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

  static void AddSlots(CLI::App* command, uint32_t& slots) {
    command->add_option("--slots", slots, "Ranks to run at once (default: one for each core)")
        ->check(CLI::Range(1, 16384));
  }

  static void AddTimeout(CLI::App* command, const std::string& name, absl::Duration& timeout,
                         const std::string& help) {
    const auto set = [&timeout](double seconds) { timeout = absl::Seconds(seconds); };
    command->add_option_function<double>(name, set, help)
        ->transform(AsSeconds())
        ->check(CLI::Range(0.1, 86400.0));
  }

  static void AddNodeTimeout(CLI::App* command, absl::Duration& timeout) {
    AddTimeout(command, "--node-timeout", timeout,
               "Seconds of silence after which a node is lost (default: 300)");
  }

  CLI::App app_;
  ConnectionFlags connection_;

 private:
  std::function<int()> action_;
};

}  // namespace muster
