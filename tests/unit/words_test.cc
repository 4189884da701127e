// The parsers of what people and programs write: text, addresses and identities.

#include <gmock/gmock.h>
#include <google/protobuf/stubs/common.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "common/rpc/address.h"
#include "common/rpc/identity.h"
#include "common/text.h"

namespace muster {
namespace {

using ::testing::HasSubstr;

TEST(TextTest, AnyBytesBecomeUtf8AndComeBack) {
  EXPECT_TRUE(rc::check([](const std::string& before, const std::string& after) {
    const std::string bytes = before + ToText("\xff") + "é" + after;
    const std::string text = ToText(bytes);
    RC_ASSERT(google::protobuf::internal::IsStructurallyValidUTF8(text));
    RC_ASSERT(FromText(text) == bytes);
  }));
  EXPECT_EQ(ToText("grüße 😀"), "grüße 😀");
}

TEST(TextTest, PrintableLeavesNothingThatATerminalActsOn) {
  EXPECT_EQ(Printable("a\n\x1b[0m\xc2\x9b é"), R"(a\n\x1b[0m\xc2\x9b é)");
  EXPECT_EQ(Printable(ToText("\xff")), R"(\xff)");
}

TEST(AddressTest, ReadsBothFormsAndSaysWhatIsWrong) {
  for (const std::string text : {"unix:/run/m.sock", "head:7000", "[::1]:0"}) {
    EXPECT_EQ(rpc::Address::Parse(text)->ToString(), text);
  }
  for (const std::string text :
       {"", "head", "head:", ":1", "head:70000", "::1:7", "a/b:1", "unix:"}) {
    EXPECT_THAT(rpc::Address::Parse(text).status().ToString(), HasSubstr("is not an address"))
        << text;
  }
  EXPECT_EQ(rpc::ReplaceWildcardHost("[::]:7", "fd00::1"), "[fd00::1]:7");
  EXPECT_EQ(rpc::ReplaceWildcardHost("n1:7", "10.0.0.1"), "n1:7");
}

TEST(IdentityTest, NoCommonNameMakesAnOwnerOrANamelessUser) {
  for (const std::string name :
       {"owner", "owner:root", "user", "user:", "admin", "alice", "user:a/b"}) {
    EXPECT_FALSE(rpc::Identity::FromCommonName(name)) << name;
  }
  EXPECT_TRUE(rpc::Identity::FromCommonName("admin:a")->Has(rpc::Role::kUser));
  EXPECT_FALSE(rpc::Identity::FromCommonName("admin:a")->Has(rpc::Role::kAgent));
}

}  // namespace
}  // namespace muster
