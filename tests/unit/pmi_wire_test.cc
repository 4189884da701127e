// The wire formats of PMI.

#include "agent/local/pmi_wire.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace muster {
namespace {

TEST(PmiWireTest, AValueMayHoldEqualsSignsAndSpaces) {
  EXPECT_FALSE(agent::pmi::Parse("cmd=put key=k"));
  const agent::pmi::Request request = *agent::pmi::Parse("key=-k cmd=put  value=a=b c \ncmd=next");
  EXPECT_EQ(request.command, "put");
  EXPECT_EQ(request["key"], "-k");
  EXPECT_EQ(request["value"], "a=b c");
  EXPECT_EQ(request.length, 29);
}

TEST(PmiWireTest, ASpawnBlockHasOneFieldALine) {
  EXPECT_FALSE(agent::pmi::Parse("mcmd=spawn\nnprocs=2\n"));
  const agent::pmi::Request request =
      *agent::pmi::Parse("mcmd=spawn\narg1=a b=c\\\narg2=\nendcmd\n");
  EXPECT_EQ(request.command, "spawn");
  EXPECT_EQ(request["arg1"], "a b=c\\");
}

TEST(PmiWireTest, ASpawnIsNoLargerThanItsRequestWhateverItClaims) {
  std::string block = "mcmd=spawn\nexecname=a\nargcnt=999999999\npreput_num=999999999\n";
  for (int line = 0; line < 30'000; ++line) block += "x=\n";
  local::Spawn spawn;
  agent::pmi::AddToSpawn(*agent::pmi::Parse(block + "endcmd\n"), spawn);
  EXPECT_LT(spawn.apps.at(0).argv.size() + spawn.data.size(), 20);
}

TEST(PmiWireTest, AMappingIsTriplesOrNothing) {
  RankMap map;
  map.Append(NodeId{0}, 3, 2);
  map.Append(NodeId{2}, 1);
  EXPECT_EQ(agent::pmi::ProcessMapping(map), "(vector,(0,2,3),(2,1,1))");
  for (uint32_t node = 3; node < 200; ++node) map.Append(NodeId{node}, 2 + node % 2);
  EXPECT_FALSE(agent::pmi::ProcessMapping(map));
}

TEST(PmiWireTest, AMappingThatGoesRoundTheNodesIsSaidOnce) {
  RankMap map;
  for (uint32_t rank = 0; rank < 4 * 200; ++rank) map.Append(NodeId{rank % 4}, 1);
  EXPECT_EQ(agent::pmi::ProcessMapping(map), "(vector,(0,4,1))");
}

}  // namespace
}  // namespace muster
