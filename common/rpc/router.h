// The methods that a daemon serves, and who may call each.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/rpc/stream.h"

namespace muster::rpc {

class Router {
 public:
  // Must start or close the stream that it is given.
  using Handler = std::function<void(std::shared_ptr<Stream>)>;

  void Add(std::string_view path, Role needed, Handler handler);

  // In order, so the methods of a service are together.
  std::vector<std::string> Paths() const;

  // While this is not OK, every call ends with it.
  void set_refusal(absl::Status refusal) { refusal_ = std::move(refusal); }

  // Refuses the call or hands it to its method.
  void Accept(std::string_view path, const std::shared_ptr<Stream>& stream) const;

 private:
  struct Route {
    Role needed;
    Handler handler;
  };

  std::map<std::string, Route, std::less<>> routes_;
  absl::Status refusal_;
};

}  // namespace muster::rpc
