// Output that the controller has no room for, in a private directory on this node with two files
// for each rank.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/keeper/protocol.h"

namespace muster::keeper {

class SpillFiles {
 public:
  // The directory is called `name`, and lies in the first of `places` where it can be made.
  SpillFiles(std::vector<std::string> places, std::string name)
      : places_(std::move(places)), name_(std::move(name)) {}

  // Returns the reason if it fails, and may then be called again with the same output.
  std::optional<std::string> Write(const Output& output);
  // Returns the reason if anything that was written has been lost after all.
  std::optional<std::string> Close();

  // Empty until something has been written.
  const std::string& path() const { return path_; }

 private:
  std::optional<std::string> MakeDirectory();

  const std::vector<std::string> places_;
  const std::string name_;
  std::string path_;
  Fd directory_;
  std::map<std::string, Fd> files_;
  std::optional<std::string> loss_;
  size_t written_ = 0;  // Of the output at hand.
};

}  // namespace muster::keeper
