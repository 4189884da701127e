// The shim's handling of PMIx values, which needs no agent.

#include <gtest/gtest.h>
#include <hwloc.h>
#include <pmix.h>

#include <array>
#include <random>

#include "client-shim/values/packing.h"
#include "client-shim/values/types.h"

namespace muster::shim {
namespace {

// Gives every member of an object a content of its own.
class Filler final : public Walker {
 public:
  void Plain(void* member, size_t bytes) override {
    // The members of this size include those that name a type.
    if (bytes == sizeof(pmix_data_type_t)) {
      *static_cast<pmix_data_type_t*>(member) = depth_ < 3 ? PMIX_INFO : PMIX_STRING;
    } else {
      std::memset(member, 1, bytes);
    }
  }
  void Text(char* array, size_t /*max_length*/) override { Next().copy(array, 16); }
  void String(char*& string) override { string = strdup(Next().c_str()); }
  void Bytes(char*& bytes, size_t& size) override {
    String(bytes);
    size = std::strlen(bytes) + 1;
  }
  void Argv(char**& strings) override {
    for (int i = 0; i < 2; ++i) pmix_argv_append_nosize(&strings, Next().c_str());
  }
  void Array(const DataType* type, void*& elements, size_t& count) override {
    elements = Create(type->code, count = 1);
    ++depth_;
    type->Walk(*this, elements, count);
    --depth_;
  }
  void Object(const Foreign& /*kind*/, void*& /*object*/) override {}
  bool Flags(pmix_info_directives_t& flags) override { return (flags = PMIX_INFO_REQD) != 0; }
  void UnknownType() override { ADD_FAILURE(); }

 private:
  std::string Next() { return "text " + std::to_string(++made_); }

  int depth_ = 0;
  int made_ = 0;
};

std::string Packed(pmix_data_type_t type, const void* object) {
  std::string bytes;
  EXPECT_EQ(Pack(bytes, type, object), PMIX_SUCCESS);
  return bytes;
}

std::vector<pmix_data_type_t> StandardTypes() {
  std::vector<pmix_data_type_t> types;
  for (pmix_data_type_t type = PMIX_BOOL; type <= PMIX_STOR_ACCESS_TYPE; ++type) {
    // Three numbers are retired, and PMIX_KVAL is a struct private to the reference library.
    if (type != 26 && type != 29 && type != 44 && type != PMIX_KVAL) types.push_back(type);
  }
  return types;
}

TEST(ValuesTest, EveryStandardTypeRoundTripsThroughABufferAndAValue) {
  for (const pmix_data_type_t type : StandardTypes()) {
    SCOPED_TRACE(PMIx_Data_type_string(type));
    const DataType* shape = FindType(type);
    ASSERT_NE(shape, nullptr);
    void* original = Create(type, 1);
    void* copy = Create(type, 1);
    Filler filler;
    shape->Walk(filler, original, 1);
    pmix_data_buffer_t buffer{};
    int32_t count = 1;
    ASSERT_EQ(PMIx_Data_pack(nullptr, &buffer, original, count, type), PMIX_SUCCESS);
    ASSERT_EQ(PMIx_Data_unpack(nullptr, &buffer, copy, &count, type), PMIX_SUCCESS);
    if (type != PMIX_DATA_BUFFER) {  // Its read position was filled with nonsense.
      EXPECT_EQ(Packed(type, copy), Packed(type, original));
    }

    pmix_value_t borrowed{.type = type, .data = {.ptr = copy}};
    if (shape->kind != DataType::Kind::kBoxed) std::memcpy(&borrowed.data, copy, shape->size);
    pmix_value_t* value = nullptr;
    ASSERT_EQ(UnpackValue(Packed(PMIX_VALUE, &borrowed), value), PMIX_SUCCESS);
    EXPECT_EQ(PMIx_Value_compare(value, &borrowed), PMIX_EQUAL);
    Free(PMIX_VALUE, value, 1);
    Destruct(PMIX_DATA_BUFFER, &buffer);
    Free(type, original, 1);
    Free(type, copy, 1);
  }
}

// The test above would not notice a member that a type's description leaves out.
TEST(ValuesTest, ALoadedValueIsADeepCopyOfEveryMember) {
  std::string host = "n1";
  std::string program = "solver";
  pmix_proc_info_t proc{{"job", 3}, host.data(), program.data(), 1234, -2, PMIX_PROC_STATE_RUNNING};
  pmix_data_array_t array{PMIX_PROC_INFO, 1, &proc};
  pmix_info_t info;
  ASSERT_EQ(PMIx_Info_load(&info, "table", &array, PMIX_DATA_ARRAY), PMIX_SUCCESS);
  host[0] = 'x';
  const auto& copy = *static_cast<pmix_proc_info_t*>(info.value.data.darray->array);
  EXPECT_STREQ(copy.proc.nspace, "job");
  EXPECT_STREQ(copy.hostname, "n1");
  EXPECT_STREQ(copy.executable_name, "solver");
  EXPECT_EQ(std::tie(copy.proc.rank, copy.pid, copy.exit_code, copy.state),
            std::tie(proc.proc.rank, proc.pid, proc.exit_code, proc.state));
  PMIx_Value_destruct(&info.value);
}

TEST(ValuesTest, CpusetsAndTopologiesRoundTripThroughTheProgramsHwloc) {
  hwloc_topology_t machine = nullptr;
  hwloc_topology_init(&machine);
  hwloc_topology_set_synthetic(machine, "package:2 core:3 pu:1");
  hwloc_topology_load(machine);
  const pmix_topology_t topology{.topology = machine};
  const pmix_cpuset_t cpuset{.bitmap = hwloc_get_root_obj(machine)->cpuset};
  pmix_value_t value;
  ASSERT_EQ(PMIx_Value_load(&value, &topology, PMIX_TOPO), PMIX_SUCCESS);
  EXPECT_EQ(hwloc_get_nbobjs_by_type(static_cast<hwloc_topology_t>(value.data.topo->topology),
                                     HWLOC_OBJ_CORE),
            6);
  PMIx_Value_destruct(&value);
  ASSERT_EQ(PMIx_Value_load(&value, &cpuset, PMIX_PROC_CPUSET), PMIX_SUCCESS);
  EXPECT_EQ(hwloc_bitmap_to_ulong(static_cast<hwloc_bitmap_t>(value.data.cpuset->bitmap)), 0x3f);
  PMIx_Value_destruct(&value);
  hwloc_topology_destroy(machine);
}

TEST(ValuesTest, DamagedBytesAreRefusedOrReadButNeverOverrun) {
  pmix_app_t app{};
  Filler filler;
  FindType(PMIX_APP)->Walk(filler, &app, 1);
  const std::string good = Packed(PMIX_APP, &app);
  Destruct(PMIX_APP, &app);
  for (size_t length = 0; length < good.size(); ++length) {
    Decoder in(std::string_view(good.data(), length));
    EXPECT_EQ(Unpack(in, PMIX_APP, &app), PMIX_ERR_UNPACK_FAILURE);
  }
  std::minstd_rand random;
  for (int attempt = 0; attempt < 5000; ++attempt) {
    std::string damaged = good;
    damaged[random() % damaged.size()] = static_cast<char>(random() % 72);
    Decoder in(damaged);
    if (Unpack(in, PMIX_APP, &app) == PMIX_SUCCESS) Destruct(PMIX_APP, &app);
    EXPECT_EQ(app.cmd, nullptr);
  }
}

TEST(ValuesTest, AFailedUnpackConsumesNothing) {
  std::array<int, 2> numbers = {7, 8};
  pmix_data_buffer_t buffer{};
  ASSERT_EQ(PMIx_Data_pack(nullptr, &buffer, numbers.data(), 2, PMIX_INT), PMIX_SUCCESS);
  numbers = {};
  const auto unpack = [&](int32_t room, pmix_data_type_t type) {
    return PMIx_Data_unpack(nullptr, &buffer, numbers.data(), &room, type);
  };
  EXPECT_EQ(unpack(2, PMIX_UINT32), PMIX_ERR_TYPE_MISMATCH);
  EXPECT_EQ(unpack(1, PMIX_INT), PMIX_ERR_UNPACK_INADEQUATE_SPACE);
  EXPECT_EQ(unpack(2, PMIX_INT), PMIX_SUCCESS);
  EXPECT_EQ(numbers[1], 8);
  EXPECT_EQ(unpack(2, PMIX_INT), PMIX_ERR_UNPACK_READ_PAST_END_OF_BUFFER);
  Destruct(PMIX_DATA_BUFFER, &buffer);
}

TEST(ValuesTest, LoadAndUnloadKeepToWhatOpenMpiReliesOn) {
  pmix_value_t value;
  ASSERT_EQ(PMIx_Value_load(&value, nullptr, PMIX_BOOL), PMIX_SUCCESS);
  EXPECT_TRUE(value.data.flag);
  void* data = nullptr;
  size_t size = 0;
  EXPECT_EQ(PMIx_Value_unload(&value, &data, &size), PMIX_ERR_BAD_PARAM);
  ASSERT_EQ(PMIx_Value_load(&value, "text", PMIX_STRING), PMIX_SUCCESS);
  ASSERT_EQ(PMIx_Value_unload(&value, &data, &size), PMIX_SUCCESS);
  PMIx_Value_destruct(&value);
  EXPECT_STREQ(static_cast<char*>(data), "text");
  std::free(data);
}

TEST(ValuesTest, AnInfoListBecomesAnArray) {
  void* list = PMIx_Info_list_start();
  pmix_data_array_t array;
  EXPECT_EQ(PMIx_Info_list_convert(list, &array), PMIX_ERR_EMPTY);
  PMIx_Info_list_add(list, "a", "1", PMIX_STRING);
  PMIx_Info_list_add(list, "b", "2", PMIX_STRING);
  ASSERT_EQ(PMIx_Info_list_convert(list, &array), PMIX_SUCCESS);
  PMIx_Info_list_release(list);
  ASSERT_EQ(array.size, 2);
  EXPECT_STREQ(static_cast<pmix_info_t*>(array.array)[1].value.data.string, "2");
  PMIx_Data_array_destruct(&array);
}

TEST(ValuesTest, OutsideAJobInitSaysToRunAlone) {
  pmix_proc_t self;
  EXPECT_EQ(PMIx_Init(&self, nullptr, 0), PMIX_ERR_UNREACH);
  EXPECT_EQ(self.rank, 0);
  EXPECT_EQ(PMIx_Deregister_event_handler(SIZE_MAX, nullptr, nullptr), PMIX_ERR_INIT);
}

}  // namespace
}  // namespace muster::shim
