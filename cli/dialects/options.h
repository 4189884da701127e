// Every option of `muster run`, with its names under mpirun and Hydra.
#pragma once

#include "cli/dialects/parse.h"

namespace muster::cli {

struct Option {
  absl::Status Apply(Parse& parse) const;
  std::string_view name() const { return names.substr(0, names.find(' ')); }

  std::string_view names;   // With blanks between. None makes it a heading of the help.
  std::string_view values;  // Their names in the help, with blanks between.
  std::string_view help;    // Empty keeps it out of the help.
  // Without this, it is the directive of its first name, or the one in `directive`, where any "{}"
  // stands for its value.
  absl::Status (*apply)(Parse&) = nullptr;
  std::string_view directive;
};

// Both take a name with any number of dashes before it.
// Null if there is none.
const Option* FindOption(std::string_view word);
// It also takes a start that only one option has. The error suggests the nearest.
absl::StatusOr<const Option*> MatchOption(const std::string& word);

// Settles what depends on several options, or on variables where there was none.
absl::Status FinishOptions(Parse& parse);

std::string RunUsage(std::string_view command);

}  // namespace muster::cli
