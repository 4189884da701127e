#include "controller/placement/placement.h"

#include <algorithm>

#include "common/check.h"
#include "common/text.h"

namespace muster::controller {
namespace {

using v1::Placement;

bool IsListed(const Placement& placement) {
  return placement.map_by() == Placement::MAP_BY_SEQUENCE || !placement.seats().empty();
}

Placement::RankBy RankingOf(const Placement& placement) {
  if (placement.rank_by() != Placement::RANK_BY_UNSPECIFIED) return placement.rank_by();
  if (placement.map_by() == Placement::MAP_BY_NODE) return Placement::RANK_BY_NODE;
  return placement.map_by() == Placement::MAP_BY_SPAN ? Placement::RANK_BY_SPAN
                                                      : Placement::RANK_BY_FILL;
}

// What ppr puts on a node.
uint64_t QuotaOf(const Placement& placement, const Seater& seater) {
  return uint64_t{placement.ranks_per_object()} * seater.Objects();
}

// Hydra's laps go on from one program to the next, as if they were one.
std::vector<v1::App> AppsToMap(const v1::JobSpec& spec) {
  std::vector<v1::App> apps;
  for (const v1::App& app : spec.apps()) {
    if (spec.placement().wrap() && !apps.empty() && apps.back().hosts().empty() &&
        app.hosts().empty()) {
      apps.back().set_count(apps.back().count() + app.count());
    } else {
      apps.push_back(app);
    }
  }
  return apps;
}

class Mapper {
 public:
  Mapper(const v1::JobSpec& spec, std::span<const Offer> offers)
      : spec_(spec), placement_(spec.placement()) {
    nodes_.reserve(offers.size());
    for (const Offer& offer : offers) nodes_.push_back({Seater(spec, offer), nodes_.size()});
  }

  absl::StatusOr<Plan> Run() {
    for (const v1::App& app : AppsToMap(spec_)) {
      ranks_of_app_.emplace_back();
      MUSTER_RETURN_IF_ERROR(IsListed(placement_) ? FollowList(app) : Deal(app));
    }
    for (Node& node : nodes_) {
      if (node.ranks == 0) continue;
      auto spots = placement_.seats().empty() ? node.seater.Seat(node.ranks_of_app)
                                              : node.seater.SeatAsWritten(node.written_cpus);
      if (!spots.ok()) return spots.status();
      node.spots = *std::move(spots);
    }
    for (std::vector<Placed>& ranks : ranks_of_app_) NumberRanks(ranks);
    for (Node& node : nodes_) {
      if (node.id && !node.has_seats) plan_.seatings[Number(*node.id)].clear_seats();
    }
    return std::move(plan_);
  }

 private:
  struct Node {
    Seater seater;
    size_t offer;
    uint32_t ranks = 0;
    std::vector<uint32_t> ranks_of_app;
    std::vector<std::string> written_cpus;
    Seater::Spots spots;
    std::optional<NodeId> id;
    bool has_seats = false;
  };
  // A node as one app may use it.
  struct Share {
    Node* node;
    uint32_t listed_slots = 0;
    uint32_t ranks = 0;
  };
  struct Placed {
    Node* node;
    uint32_t spot;
    uint32_t position;  // Of the node in the app's list.
    uint32_t turn;      // Among the app's ranks on the node.
  };

  Node* Find(const std::string& name) {
    if (by_name_.empty()) {
      for (Node& node : nodes_) by_name_[node.seater.offer().name] = &node;
    }
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

  std::vector<Share> SharesOf(const v1::App& app) {
    std::vector<Share> shares;
    std::map<const Node*, size_t> positions;
    for (const v1::Host& host : app.hosts()) {
      Node* node = Find(host.name());
      if (node == nullptr) continue;
      if (positions.try_emplace(node, shares.size()).second) shares.push_back({node});
      shares[positions[node]].listed_slots += host.slots();
    }
    for (Node& node : nodes_) {
      if (app.hosts().empty()) shares.push_back({&node});
    }
    return shares;
  }

  // How many more of this app's ranks the node takes in all.
  uint64_t Capacity(const Share& share, uint64_t app_size, bool beyond_slots) const {
    const Node& node = *share.node;
    uint64_t most = beyond_slots ? node.seater.Limit() : node.seater.Room();
    if (placement_.ranks_per_object() > 0 && !placement_.wrap()) {
      const uint64_t quota = QuotaOf(placement_, node.seater);
      most = most < std::min(quota, app_size) ? 0 : std::min(most, quota);
    } else if (share.listed_slots > 0 && !beyond_slots && !placement_.wrap()) {
      most = std::min<uint64_t>(most, node.ranks + share.listed_slots);
    }
    return most - std::min<uint64_t>(most, node.ranks);
  }

  // How many it takes before the next node has a turn.
  uint64_t Stride(const Node& node) const {
    const Offer& offer = node.seater.offer();
    if (placement_.map_by() == Placement::MAP_BY_NODE) return 1;
    if (placement_.map_by() == Placement::MAP_BY_SPAN) return node.seater.Objects();
    if (!placement_.wrap()) return kMaxRanksPerNode;
    if (placement_.ranks_per_object() > 0) return QuotaOf(placement_, node.seater);
    return offer.listed_slots > 0 ? offer.listed_slots : offer.slots;
  }

  // Goes round the nodes until they are full. Returns the ranks that are left.
  uint64_t GoRound(std::vector<Share>& shares, const v1::App& app, uint64_t left, bool beyond_slots,
                   const std::function<uint64_t(const Node&, uint64_t left)>& stride) const {
    for (uint64_t before = 0; left > 0 && before != left;) {
      before = left;
      for (auto share = shares.begin(); share != shares.end() && left > 0; ++share) {
        const uint64_t capacity = Capacity(*share, app.count(), beyond_slots);
        const uint64_t given = std::min({left, stride(*share->node, before),
                                         capacity - std::min<uint64_t>(capacity, share->ranks)});
        share->ranks += given;
        left -= given;
      }
    }
    return left;
  }

  absl::Status Deal(const v1::App& app) {
    std::vector<Share> shares = SharesOf(app);
    const auto usual = [this](const Node& node, uint64_t /*left*/) { return Stride(node); };
    const bool exact = placement_.wrap() || placement_.ranks_per_object() > 0;
    uint64_t left = GoRound(shares, app, app.count(), exact && spec_.oversubscribe(), usual);

    uint64_t all_slots = 0;
    for (const Share& share : shares) all_slots += share.node->seater.offer().slots;
    const auto by_size = [&](const Node& node, uint64_t excess) {
      return std::clamp<uint64_t>(excess * node.seater.offer().slots / all_slots, 1, Stride(node));
    };
    if (spec_.oversubscribe()) left = GoRound(shares, app, left, /*beyond_slots=*/true, by_size);
    if (left > 0) {
      return absl::FailedPreconditionError(
          Cat(Count(shares.size(), "node"), " can take only ", app.count() - left, " of the ",
              Count(app.count(), "rank"), " of ", app.argv(0),
              placement_.gpus_per_rank() > 0
                  ? Cat(", with ", Count(placement_.gpus_per_rank(), "GPU"), " each")
                  : ""));
    }
    for (uint32_t position = 0; position < shares.size(); ++position) {
      Node& node = *shares[position].node;
      for (uint32_t turn = 0; turn < shares[position].ranks; ++turn)
        ranks_of_app_.back().push_back({&node, node.ranks++, position, turn});
      if (shares[position].ranks > 0) node.ranks_of_app.push_back(shares[position].ranks);
    }
    return absl::OkStatus();
  }

  // A sequence, or a rank file.
  absl::Status FollowList(const v1::App& app) {
    const bool written = !placement_.seats().empty();
    const bool own_list = !written && !app.hosts().empty();
    const auto& hosts = own_list ? app.hosts() : placement_.hosts();
    const int lines = written ? placement_.seats_size() : hosts.size();
    for (uint32_t index = 0; index < app.count(); ++index) {
      const int line = own_list ? static_cast<int>(index) : next_line_++;
      // The first program's list is also the start of the job's.
      if (own_list && ranks_of_app_.size() == 1) ++next_line_;
      if (line >= lines) {
        return absl::FailedPreconditionError(Cat("each rank needs a line of the ",
                                                 written ? "rank file" : "host list",
                                                 ", which has ", lines));
      }
      const std::string& name = written ? placement_.seats(line).host() : hosts[line].name();
      Node* node = Find(name);
      if (node == nullptr ||
          node->ranks >= (spec_.oversubscribe() ? node->seater.Limit() : node->seater.Room())) {
        return absl::FailedPreconditionError(
            Cat(name, " has no slot for line ", line + 1, " of the list"));
      }
      ranks_of_app_.back().push_back({node, node->ranks++});
      node->ranks_of_app = {node->ranks};
      if (written) node->written_cpus.push_back(placement_.seats(line).cpus());
    }
    return absl::OkStatus();
  }

  std::tuple<uint64_t, uint32_t, uint32_t> OrderOf(const Placed& rank) const {
    const Seater::Spot& spot = rank.node->spots[rank.spot];
    const uint64_t lap = placement_.wrap() ? rank.turn / Stride(*rank.node) : 0;
    switch (RankingOf(placement_)) {
      case Placement::RANK_BY_NODE: return {rank.turn, rank.position, 0};
      case Placement::RANK_BY_SPAN: return {spot.turn, rank.position, spot.object};
      // Hydra's laps keep to its order within a node too.
      case Placement::RANK_BY_FILL:
        return {lap, rank.position, placement_.wrap() ? 0 : spot.object};
      default: return {lap, rank.position, 0};
    }
  }

  void NumberRanks(std::vector<Placed>& ranks) {
    const auto before = [this](const Placed& a, const Placed& b) {
      return OrderOf(a) < OrderOf(b);
    };
    if (!IsListed(placement_) && !std::ranges::is_sorted(ranks, before))
      std::ranges::stable_sort(ranks, before);
    for (auto rank = ranks.begin(); rank != ranks.end();) {
      Node& node = *rank->node;
      if (!node.id) {
        node.id = NodeId{static_cast<uint32_t>(plan_.offers.size())};
        plan_.offers.push_back(node.offer);
        plan_.seatings.emplace_back().set_slots(node.seater.SlotsFor(node.spots));
      }
      uint32_t in_a_row = 0;
      for (; rank != ranks.end() && rank->node == &node; ++rank, ++in_a_row) {
        wire::Seating::Seat& seat = node.spots[rank->spot].seat;
        node.has_seats = node.has_seats || !seat.threads().empty() || !seat.gpus().empty();
        plan_.seatings[Number(*node.id)].add_seats()->Swap(&seat);
      }
      plan_.map.Append(*node.id, in_a_row);
    }
  }

  const v1::JobSpec& spec_;
  const Placement& placement_;
  std::vector<Node> nodes_;
  std::map<std::string_view, Node*> by_name_;
  std::vector<std::vector<Placed>> ranks_of_app_;
  int next_line_ = 0;
  Plan plan_;
};

}  // namespace

absl::StatusOr<Plan> Place(const v1::JobSpec& spec, std::span<const Offer> offers) {
  return Mapper(spec, offers).Run();
}

uint32_t RoomOn(const v1::JobSpec& spec, const Offer& offer) {
  const Seater seater(spec, offer);
  const Placement& placement = spec.placement();
  if (placement.ranks_per_object() == 0 || placement.wrap()) return seater.Room();
  return std::min<uint64_t>(seater.Room(), QuotaOf(placement, seater));
}

uint64_t NaturalSize(const v1::JobSpec& spec, std::span<const Offer> offers) {
  const Placement& placement = spec.placement();
  if (!placement.seats().empty()) return placement.seats_size();
  if (IsListed(placement)) return std::max(placement.hosts_size(), spec.apps(0).hosts_size());
  uint64_t size = 0;
  for (const Offer& offer : offers) {
    const Seater seater(spec, offer);
    const bool as_listed = placement.wrap() && offer.listed_slots > 0;
    size += placement.ranks_per_object() > 0 ? QuotaOf(placement, seater)
            : as_listed                      ? offer.listed_slots
                                             : seater.Room();
  }
  return size;
}

}  // namespace muster::controller
