#include "controller/placement/drawing.h"

#include <absl/strings/str_format.h>

#include "common/text.h"

namespace muster::controller {
namespace {

using RankBinding = wire::NodeAllocation::RankBinding;

void ForEachBinding(const PlacedNode& node,
                    const std::function<void(Rank, const RankBinding&)>& visit) {
  int index = 0;
  node.ranks.ForEach([&](Rank rank) {
    visit(rank, index < node.allocation.bindings_size() ? node.allocation.bindings(index++)
                                                        : RankBinding::default_instance());
  });
}

uint32_t AppOfRank(const wire::PlacementRequest& request, Rank rank) {
  int app = 0;
  while (rank >= request.apps(app).count()) rank -= request.apps(app++).count();
  return app;
}

// "[BB/..] core 0, GPU 1".
std::string DescribeBinding(const wire::Hardware& hardware, const RankBinding& bound) {
  const std::string gpus = bound.gpus().empty() ? "" : ", GPU " + ListGpus(hardware, bound);
  if (bound.threads().empty()) return "not bound" + gpus;
  return Cat(DrawThreads(hardware, bound.threads()), " core ",
             ListObjects(hardware, v1::LEVEL_CORE, bound.threads()), gpus);
}

}  // namespace

v1::PlanResponse Draw(const PlacedNode& node) {
  v1::PlanResponse plan;
  plan.set_node(node.name);
  plan.set_lacks_devices(node.hardware.lacks_devices());
  std::string drawing = Cat(node.name, ": ", Count(node.ranks.size(), "rank"), ", on ",
                            Count(UsableCores(node.hardware), "core"), "\n");
  const auto width = static_cast<int>(Cat(node.ranks.ranges().back().end - 1).size());
  ForEachBinding(node, [&](Rank rank, const RankBinding& bound) {
    v1::RankSeat& shown = *plan.add_ranks();
    shown.set_rank(rank);
    shown.set_app(AppOfRank(node.request, rank));
    shown.set_os_cpus(ListOsCpus(node.hardware, bound.threads()));
    shown.set_gpus(ListGpus(node.hardware, bound));
    drawing += absl::StrFormat("  rank %*d  %s  %s\n", width, rank,
                               Printable(node.request.apps(static_cast<int>(shown.app())).argv(0)),
                               DescribeBinding(node.hardware, bound));
  });
  plan.set_drawing(drawing);
  return plan;
}

std::string ReportBindings(const PlacedNode& node) {
  std::string report;
  ForEachBinding(node, [&](Rank rank, const RankBinding& bound) {
    report += Cat("muster: rank ", rank, " on ", node.name,
                  bound.threads().empty() ? " is " : " is bound to ",
                  DescribeBinding(node.hardware, bound), "\n");
  });
  return report;
}

}  // namespace muster::controller
