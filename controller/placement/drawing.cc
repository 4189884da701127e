#include "controller/placement/drawing.h"

#include <absl/strings/str_format.h>

#include "common/text.h"

namespace muster::controller {
namespace {

using Seat = wire::Seating::Seat;

void ForEachSeat(const PlacedNode& node, const std::function<void(Rank, const Seat&)>& visit) {
  int index = 0;
  node.ranks.ForEach([&](Rank rank) {
    visit(rank, index < node.seating.seats_size() ? node.seating.seats(index++)
                                                  : Seat::default_instance());
  });
}

uint32_t AppOfRank(const v1::JobSpec& spec, Rank rank) {
  int app = 0;
  while (rank >= spec.apps(app).count()) rank -= spec.apps(app++).count();
  return app;
}

// "[BB/..] core 0, GPU 1".
std::string DescribeSeat(const wire::Hardware& hardware, const Seat& seat) {
  const std::string gpus = seat.gpus().empty() ? "" : ", GPU " + ListGpus(hardware, seat);
  if (seat.threads().empty()) return "not bound" + gpus;
  return Cat(DrawThreads(hardware, seat.threads()), " core ",
             ListObjects(hardware, v1::LEVEL_CORE, seat.threads()), gpus);
}

}  // namespace

v1::PlanResponse Draw(const PlacedNode& node) {
  v1::PlanResponse plan;
  plan.set_node(node.name);
  std::string drawing = Cat(node.name, ": ", Count(node.ranks.size(), "rank"), ", on ",
                            Count(UsableCores(node.hardware), "core"), "\n");
  const auto width = static_cast<int>(Cat(node.ranks.ranges().back().end - 1).size());
  ForEachSeat(node, [&](Rank rank, const Seat& seat) {
    v1::RankSeat& shown = *plan.add_ranks();
    shown.set_rank(rank);
    shown.set_app(AppOfRank(node.spec, rank));
    shown.set_os_cpus(ListOsCpus(node.hardware, seat.threads()));
    shown.set_gpus(ListGpus(node.hardware, seat));
    drawing += absl::StrFormat("  rank %*d  %s  %s\n", width, rank,
                               Printable(node.spec.apps(static_cast<int>(shown.app())).argv(0)),
                               DescribeSeat(node.hardware, seat));
  });
  plan.set_drawing(drawing);
  return plan;
}

std::string ReportBindings(const PlacedNode& node) {
  std::string report;
  ForEachSeat(node, [&](Rank rank, const Seat& seat) {
    report += Cat("muster: rank ", rank, " on ", node.name,
                  seat.threads().empty() ? " is " : " is bound to ",
                  DescribeSeat(node.hardware, seat), "\n");
  });
  return report;
}

}  // namespace muster::controller
