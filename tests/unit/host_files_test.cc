// Host lists, host files, rank files and Slurm's lists, as people write and save them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/spec/hosts.h"
#include "common/text.h"

namespace muster::spec {
namespace {

using ::testing::HasSubstr;

std::string Shown(const absl::StatusOr<HostList>& list) {
  if (!list.ok()) return Cat(list.status().message());
  std::string text;
  for (const v1::Host& host : list->hosts) {
    text += Cat(host.user(), host.user().empty() ? "" : "@", host.name(), ":", host.slots(),
                host.max_slots() == 0 ? "" : Cat("/", host.max_slots()), " ");
  }
  for (const std::string& name : list->excluded) text += Cat("^", name, " ");
  return text;
}

std::string HostFile(const std::string& bytes) { return Shown(ParseHostFile({"hosts", bytes})); }

std::string Utf16(const std::string& ascii, bool big_endian) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char sign : ascii)
    bytes += big_endian ? std::string{'\0', sign} : std::string{sign, '\0'};
  return bytes;
}

TEST(HostFileTest, ReadsTheSameHoweverItIsSaved) {
  for (const std::string& bytes :
       std::vector<std::string>{"a slots=2\nb slots=4\n", "a:2\nb:4", "a slots=2\r\nb slots=4\r\n",
                                "a slots=2\rb slots=4\r", "\ufeffa slots=2\nb slots=4\n",
                                Utf16("a slots=2\r\nb:4\r\n", false), Utf16("a:2\nb:4", true),
                                "\n  a\tSLOTS = 2  \n\n\tb cpu= 4\n\n",
                                "# rack 1\na : 2 # fast\n/* gone:\nc\n*/ b count=4 // slow\n",
                                "a\xc2\xa0slots=2\nb \\\n slots=4\n"}) {
    EXPECT_EQ(HostFile(bytes), "a:2 b:4 ") << bytes;
  }
}

TEST(HostFileTest, RepeatsAddUpAndSettingsAreKept) {
  EXPECT_EQ(HostFile("a\nb\nA\n"), "a:1 b:0 A:1 ");
  EXPECT_EQ(HostFile("me@a max-slots=3\nb:1 user=you slots_max=2\n^c\n"), "me@a:3/3 you@b:1/2 ^c ");
}

TEST(HostFileTest, AHostWithoutSlotsIsLeftOut) {
  EXPECT_EQ(HostFile("a slots=0\nb:0\nb:2\nc max_slots=2 slots=0\n"), "b:2 ^a ^c ");
  EXPECT_EQ(HostFile("a slots=0\n"), "hosts names no host with a slot");
}

TEST(HostFileTest, AHostHasOneLogin) {
  EXPECT_EQ(ParseHostFile({"hosts", "a\na port=2222\n"})->hosts[0].port(), 2222);
  EXPECT_THAT(HostFile("a port=2201\na port=2202\n"), HasSubstr("hosts:2: a has two ports"));
  EXPECT_THAT(HostFile("me@a\nyou@a\n"), HasSubstr("hosts:2: a has two users"));
}

TEST(HostFileTest, ReadsIpv6Addresses) {
  EXPECT_EQ(HostFile("fd00::1\nfd00:: slots=2\nme@[fd00::3]:4\n"),
            "fd00::1:0 fd00:::2 me@fd00::3:4 ");
}

TEST(HostFileTest, AnErrorNamesItsLineAndCause) {
  EXPECT_EQ(HostFile("a\n\nb slots=two\n"), "hosts:3: slots needs a number above 0, not 'two'");
  EXPECT_THAT(HostFile("a\r\nb slot=2"), HasSubstr("hosts:2: 'slot' is none of slots="));
  EXPECT_THAT(HostFile("a b c"), HasSubstr("each host needs a line of its own"));
  EXPECT_THAT(HostFile("a:2 slots=3"), HasSubstr("hosts:1: the slots are given twice"));
  EXPECT_THAT(HostFile("a slots=3 max_slots=2"), HasSubstr("max_slots is below slots"));
  EXPECT_THAT(HostFile("-oProxyCommand=x"), HasSubstr("is not the name of a host"));
  EXPECT_THAT(HostFile("a\n/* b\nc"), HasSubstr("hosts:2: a comment is not closed"));
  EXPECT_THAT(HostFile(Utf16("a\n", false).substr(2)), HasSubstr("save it as UTF-8"));
  EXPECT_EQ(HostFile("# none\n"), "hosts names no host with a slot");
}

TEST(HostListTest, TakesCountsUsersAndRelativeNames) {
  EXPECT_EQ(Shown(ParseHostList("a:2, me@b,+n1:3,+e:2,^c")), "a:2 me@b:0 +n1:3 +e:2:0 ^c ");
  EXPECT_THAT(Shown(ParseHostList("a:-1")), HasSubstr("the host a needs a number above 0"));
}

TEST(HostListTest, ExpandsSlurmsBracketsAndRepeats) {
  EXPECT_EQ(Shown(ParseSlurmHosts("n[08-10,12],gpu,r[1-2]x[1]", "4(x3),2,1(x3)")),
            "n08:4 n09:4 n10:4 n12:2 gpu:1 r1x1:1 r2x1:1 ");
  EXPECT_EQ(Shown(ParseSlurmHosts("n[1-2", "")), "a bracket is not closed");
}

TEST(HostListTest, AShortNameIsNoPartOfAnAddress) {
  EXPECT_TRUE(MayBeSameHost("N1", "n1.example.org"));
  EXPECT_FALSE(MayBeSameHost("n1", "n10.example.org"));
  EXPECT_FALSE(MayBeSameHost("10", "10.0.0.1"));
}

TEST(RankFileTest, IsByRankAndSaysWhatIsWrong) {
  const auto read = [](const std::string& bytes) {
    const auto seats = ParseRankFile({"ranks", bytes});
    if (!seats.ok()) return Cat(seats.status().message());
    std::string text;
    for (const v1::Placement::Seat& seat : *seats) text += Cat(seat.host(), "=", seat.cpus(), " ");
    return text;
  };
  EXPECT_EQ(read(Utf16("RANK 1 = +n0 Slot = 1:* # last\r\nrank 0=a slot=0,2-3", false)),
            "a=0,2-3 +n0=1:* ");
  EXPECT_EQ(read("rank 0=a slot=0\nrank 2=a slot=1\n"), "ranks has no line for rank 1");
  EXPECT_EQ(read("rank 0=a slot=0\nrank 0=b slot=1\n"), "ranks:2: rank 0 has a line already");
  EXPECT_THAT(read("rank 0=a slot=3-1\n"), HasSubstr("ranks:1: '3-1' is neither"));
  EXPECT_THAT(read("0 a 1\n"), HasSubstr("ranks:1: a line must read"));
}

TEST(CommandTest, SplitsAsAShellDoesAndExpandsNothing) {
  EXPECT_THAT(*SplitCommand(R"(a  'b c' "d \"e\"" f\ g '' $h#i # comment)"),
              ::testing::ElementsAre("a", "b c", "d \"e\"", "f g", "", "$h#i"));
  EXPECT_FALSE(SplitCommand("'tis").ok());
  EXPECT_THAT(*SplitCommand("it's Bob's -d'a b'"),
              ::testing::ElementsAre("it's", "Bob's", "-da b"));
}

TEST(HostIndexTest, ItFindsWhatComparingEachNameWould) {
  const std::vector<std::string> names = {"n1",    "N1.a",     "n1.a.b", "n10",
                                          "n1-ib", "10.0.0.1", "10",     "n1"};
  const spec::HostIndex index(names);
  for (const std::string& host : names) {
    std::vector<size_t> expected;
    for (size_t at = 0; at < names.size(); ++at) {
      if (spec::MayBeSameHost(host, names[at])) expected.push_back(at);
    }
    EXPECT_EQ(index.Find(host), expected) << host;
  }
}

}  // namespace
}  // namespace muster::spec
