// Where a daemon's figures go. They are recorded and read on its loop.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace muster {

class Metrics {
 public:
  // Labels have values from a fixed list, never a job's, a user's or a node's name.
  struct Series {
    std::string name;
    std::string help;
    std::map<std::string, std::string> labels;
  };

  virtual ~Metrics() = default;

  // `read` is called at each Render.
  virtual void AddGauge(const Series& series, std::function<double()> read) = 0;
  // These return what counts one event, and what notes one time.
  virtual std::function<void()> AddCounter(const Series& series) = 0;
  virtual std::function<void(double seconds)> AddHistogram(const Series& series) = 0;

  // In Prometheus's text format.
  virtual std::string Render() = 0;
};

}  // namespace muster
