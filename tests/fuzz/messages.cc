// The messages of the local socket. The first byte of the input is a frame's type and the rest its
// body; type 0 stands for the payloads of replies.

#include "common/base/dynamic_protocol.h"
#include "common/base/frame_socket.h"
#include "common/check.h"
#include "tests/fuzz/targets.h"

namespace muster::fuzz {
namespace {

// A message takes as many bytes as it is written in, needs them all, and is the same when it has
// been written and read again. The bytes themselves may differ, since any but 0 is true.
template <class Message>
void CheckDecoded(const Message& message, std::string_view body) {
  const std::string encoded = Encode(message);
  Decoder decoder(body);
  decoder.Take<Message>();
  MUSTER_CHECK(encoded.size() + decoder.remaining() == body.size());
  MUSTER_CHECK(encoded.empty() || !Decode<Message>(body.substr(0, encoded.size() - 1)));
  const std::optional<Message> again = Decode<Message>(encoded);
  MUSTER_CHECK(again && Encode(*again) == encoded);
}

template <class Payload>
void CheckPayload(std::string_view body) {
  if (const std::optional<Payload> payload = Decode<Payload>(body)) CheckDecoded(*payload, body);
}

// The shim trusts its agent to send a map that Append has made, so only such a map must answer.
void CheckRankMap(const RankMap& decoded) {
  RankMap map;
  for (const RankMap::Block& block : decoded.blocks()) {
    if (map.size() + uint64_t{block.nodes} * block.ranks_each >= kWholeJob ||
        uint64_t{block.first_node} + block.nodes > UINT32_MAX) {
      break;
    }
    map.Append(NodeId{block.first_node}, block.ranks_each, block.nodes);
  }
  if (map.size() == 0) return;
  const RankMap received = Decode<RankMap>(Encode(map)).value();
  for (const Rank rank : {0U, map.size() / 2, map.size() - 1}) {
    const RankSet neighbours = received.RanksOn(received.NodeOf(rank));
    MUSTER_CHECK(neighbours.Contains(rank) && received.LocalIndexOf(rank) < neighbours.size());
    const RankSet nodes = received.NodesOf(neighbours);
    MUSTER_CHECK(nodes.size() == 1 && nodes.Contains(Number(map.NodeOf(rank))));
  }
}

}  // namespace

void Messages(std::string_view input) {
  if (input.empty()) return;
  const Frame frame{.type = static_cast<uint8_t>(input.front()), .body = input.substr(1)};
  static_assert(local::kLastType == local::Type::kAwaitResume, "a new message belongs below");
  Dispatch<local::Reply, local::Hello, local::Finalize, local::Abort, local::Commit, local::Fence,
           local::Get, local::OpenJob, local::CleanUpLater, local::Spawn, local::Connect,
           local::Publish, local::Lookup, local::Unpublish, local::Notify, local::SignalRanks,
           local::Allocate, local::ListJobs, local::Event, local::AwaitResume>(
      frame, [&](const auto& message) { CheckDecoded(message, frame.body); });
  if (frame.type != 0) return;
  CheckPayload<local::Welcome>(frame.body);
  CheckPayload<JobInfo>(frame.body);
  CheckPayload<std::vector<local::Listing>>(frame.body);
  CheckPayload<std::vector<local::Name>>(frame.body);
  if (const std::optional<RankMap> map = Decode<RankMap>(frame.body)) CheckRankMap(*map);
}

}  // namespace muster::fuzz
