// Callbacks that want to hear of a change.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "common/executor.h"

namespace muster {

// A subscription may outlive the list. Observers may come and go while they are being notified.
template <class... Arguments>
class Observers {
 public:
  using Callback = std::function<void(Arguments...)>;

  [[nodiscard]] Subscription Add(Callback callback) {
    std::erase_if(callbacks_, [](const auto& held) { return held.expired(); });
    auto shared = std::make_shared<Callback>(std::move(callback));
    callbacks_.push_back(shared);
    return shared;
  }

  void Notify(Arguments... arguments) const {
    for (const std::weak_ptr<Callback>& held : std::vector(callbacks_)) {
      if (const std::shared_ptr<Callback> callback = held.lock()) (*callback)(arguments...);
    }
  }

 private:
  std::vector<std::weak_ptr<Callback>> callbacks_;
};

}  // namespace muster
