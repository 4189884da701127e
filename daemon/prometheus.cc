#include "daemon/prometheus.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <vector>

namespace muster::daemon {
namespace {

class Prometheus final : public Metrics {
 public:
  void AddGauge(const Series& series, std::function<double()> read) override {
    gauges_.emplace_back(&Add(prometheus::BuildGauge(), series), std::move(read));
  }

  std::function<void()> AddCounter(const Series& series) override {
    return [&counter = Add(prometheus::BuildCounter(), series)] { counter.Increment(); };
  }

  std::function<void(double)> AddHistogram(const Series& series) override {
    // From a fence on one node to a long wait in the queue.
    const prometheus::Histogram::BucketBoundaries bounds = {
        0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1,  0.3,  1,
        3,      10,     30,    100,   300,  1000, 3000, 10000};
    return [&histogram = Add(prometheus::BuildHistogram(), series, bounds)](double seconds) {
      histogram.Observe(seconds);
    };
  }

  std::string Render() override {
    for (const auto& [gauge, read] : gauges_) gauge->Set(read());
    return prometheus::TextSerializer().Serialize(registry_.Collect());
  }

 private:
  template <class Kind>
  Kind& Add(prometheus::detail::Builder<Kind> builder, const Series& series, const auto&... more) {
    return builder.Name(series.name)
        .Help(series.help)
        .Register(registry_)
        .Add(series.labels, more...);
  }

  prometheus::Registry registry_;
  std::vector<std::pair<prometheus::Gauge*, std::function<double()>>> gauges_;
};

}  // namespace

std::unique_ptr<Metrics> MakePrometheusMetrics() { return std::make_unique<Prometheus>(); }

}  // namespace muster::daemon
