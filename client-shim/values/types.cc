#include "client-shim/values/types.h"

#include <array>

#include "client-shim/values/hwloc_objects.h"

namespace muster::shim {
namespace {

using Kind = DataType::Kind;

template <class... Members>
void Plain(Walker& w, Members&... members) {
  (w.Plain(&members, sizeof members), ...);
}

template <class T>
void Array(Walker& w, pmix_data_type_t type, T*& elements, size_t& count) {
  void* untyped = elements;
  w.Array(FindType(type), untyped, count);
  // A walker that only reads may have been given constant memory.
  if (untyped != elements) elements = static_cast<T*>(untyped);
}

void Shape(Walker& w, char*& string) { w.String(string); }

void Shape(Walker& w, pmix_nspace_t& nspace) { w.Text(nspace, PMIX_MAX_NSLEN); }

void Shape(Walker& w, pmix_byte_object_t& x) { w.Bytes(x.bytes, x.size); }

void Shape(Walker& w, pmix_proc_t& x) {
  Shape(w, x.nspace);
  Plain(w, x.rank);
}

void Shape(Walker& w, pmix_value_t& x) {
  Plain(w, x.type);
  if (x.type == PMIX_UNDEF) return;
  const DataType* type = FindType(x.type);
  if (type == nullptr) return w.UnknownType();
  if (type->kind != Kind::kBoxed) return type->Walk(w, &x.data, 1);
  size_t count = 1;
  w.Array(type, x.data.ptr, count);
}

void Shape(Walker& w, pmix_info_t& x) {
  w.Text(x.key, PMIX_MAX_KEYLEN);
  if (w.Flags(x.flags)) Shape(w, x.value);
}

void Shape(Walker& w, pmix_pdata_t& x) {
  Shape(w, x.proc);
  w.Text(x.key, PMIX_MAX_KEYLEN);
  Shape(w, x.value);
}

void Shape(Walker& w, pmix_data_array_t& x) {
  Plain(w, x.type);
  w.Array(FindType(x.type), x.array, x.size);
}

void Shape(Walker& w, pmix_app_t& x) {
  w.String(x.cmd);
  w.Argv(x.argv);
  w.Argv(x.env);
  w.String(x.cwd);
  Plain(w, x.maxprocs);
  Array(w, PMIX_INFO, x.info, x.ninfo);
}

void Shape(Walker& w, pmix_query_t& x) {
  w.Argv(x.keys);
  Array(w, PMIX_INFO, x.qualifiers, x.nqual);
}

void Shape(Walker& w, pmix_proc_info_t& x) {
  Shape(w, x.proc);
  w.String(x.hostname);
  w.String(x.executable_name);
  Plain(w, x.pid, x.exit_code, x.state);
}

void Shape(Walker& w, pmix_envar_t& x) {
  w.String(x.envar);
  w.String(x.value);
  Plain(w, x.separator);
}

void Shape(Walker& w, pmix_coord_t& x) {
  Plain(w, x.view);
  Array(w, PMIX_UINT32, x.coord, x.dims);
}

void Shape(Walker& w, pmix_regattr_t& x) {
  w.String(x.name);
  w.Text(x.string, PMIX_MAX_KEYLEN);
  Plain(w, x.type);
  w.Argv(x.description);
}

void Shape(Walker& w, pmix_cpuset_t& x) {
  w.String(x.source);
  w.Object(kHwlocBitmap, x.bitmap);
}

void Shape(Walker& w, pmix_topology_t& x) {
  w.String(x.source);
  w.Object(kHwlocTopology, x.topology);
}

void Shape(Walker& w, pmix_geometry_t& x) {
  Plain(w, x.fabric);
  w.String(x.uuid);
  w.String(x.osname);
  Array(w, PMIX_COORD, x.coordinates, x.ncoords);
}

void Shape(Walker& w, pmix_device_distance_t& x) {
  w.String(x.uuid);
  w.String(x.osname);
  Plain(w, x.type, x.mindist, x.maxdist);
}

void Shape(Walker& w, pmix_endpoint_t& x) {
  w.String(x.uuid);
  w.String(x.osname);
  Shape(w, x.endpt);
}

void Shape(Walker& w, pmix_data_buffer_t& x) {
  const char* before = x.base_ptr;
  size_t unpacked = x.unpack_ptr - x.base_ptr;
  w.Bytes(x.base_ptr, x.bytes_used);
  Plain(w, unpacked);
  if (x.base_ptr == before) return;
  x.bytes_allocated = x.bytes_used;
  x.pack_ptr = x.base_ptr + x.bytes_used;
  x.unpack_ptr = x.base_ptr + std::min(unpacked, x.bytes_used);
}

void Shape(Walker& w, pmix_proc_stats_t& x) {
  w.String(x.node);
  Shape(w, x.proc);
  w.String(x.cmd);
  Plain(w, x.pid, x.state, x.time, x.percent_cpu, x.priority, x.num_threads, x.pss, x.vsize, x.rss,
        x.peak_vsize, x.processor, x.sample_time);
}

void Shape(Walker& w, pmix_disk_stats_t& x) {
  w.String(x.disk);
  Plain(w, x.num_reads_completed, x.num_reads_merged, x.num_sectors_read, x.milliseconds_reading,
        x.num_writes_completed, x.num_writes_merged, x.num_sectors_written, x.milliseconds_writing,
        x.num_ios_in_progress, x.milliseconds_io, x.weighted_milliseconds_io);
}

void Shape(Walker& w, pmix_net_stats_t& x) {
  w.String(x.net_interface);
  Plain(w, x.num_bytes_recvd, x.num_packets_recvd, x.num_recv_errs, x.num_bytes_sent,
        x.num_packets_sent, x.num_send_errs);
}

void Shape(Walker& w, pmix_node_stats_t& x) {
  w.String(x.node);
  Plain(w, x.la, x.la5, x.la15, x.total_mem, x.free_mem, x.buffers, x.cached, x.swap_cached,
        x.swap_total, x.swap_free, x.mapped, x.sample_time);
  Array(w, PMIX_DISK_STATS, x.diskstats, x.ndiskstats);
  Array(w, PMIX_NET_STATS, x.netstats, x.nnetstats);
}

template <class T, Kind kind>
constexpr DataType Describe(pmix_data_type_t code, const char* name) {
  if constexpr (kind == Kind::kPlain) {
    return {code, name, sizeof(T), kind, nullptr};
  } else {
    return {code, name, sizeof(T), kind, [](Walker& w, void* x) { Shape(w, *static_cast<T*>(x)); }};
  }
}

#define TYPE(code, T, kind) Describe<T, Kind::kind>(code, #code)
constexpr std::array kTypes = {
    TYPE(PMIX_BOOL, bool, kPlain),
    TYPE(PMIX_BYTE, uint8_t, kPlain),
    TYPE(PMIX_STRING, char*, kInline),
    TYPE(PMIX_SIZE, size_t, kPlain),
    TYPE(PMIX_PID, pid_t, kPlain),
    TYPE(PMIX_INT, int, kPlain),
    TYPE(PMIX_INT8, int8_t, kPlain),
    TYPE(PMIX_INT16, int16_t, kPlain),
    TYPE(PMIX_INT32, int32_t, kPlain),
    TYPE(PMIX_INT64, int64_t, kPlain),
    TYPE(PMIX_UINT, unsigned, kPlain),
    TYPE(PMIX_UINT8, uint8_t, kPlain),
    TYPE(PMIX_UINT16, uint16_t, kPlain),
    TYPE(PMIX_UINT32, uint32_t, kPlain),
    TYPE(PMIX_UINT64, uint64_t, kPlain),
    TYPE(PMIX_FLOAT, float, kPlain),
    TYPE(PMIX_DOUBLE, double, kPlain),
    TYPE(PMIX_TIMEVAL, timeval, kPlain),
    TYPE(PMIX_TIME, time_t, kPlain),
    TYPE(PMIX_STATUS, pmix_status_t, kPlain),
    TYPE(PMIX_VALUE, pmix_value_t, kBoxed),
    TYPE(PMIX_PROC, pmix_proc_t, kBoxed),
    TYPE(PMIX_APP, pmix_app_t, kBoxed),
    TYPE(PMIX_INFO, pmix_info_t, kBoxed),
    TYPE(PMIX_PDATA, pmix_pdata_t, kBoxed),
    TYPE(PMIX_BYTE_OBJECT, pmix_byte_object_t, kInline),
    TYPE(PMIX_PERSIST, pmix_persistence_t, kPlain),
    TYPE(PMIX_POINTER, void*, kPlain),
    TYPE(PMIX_SCOPE, pmix_scope_t, kPlain),
    TYPE(PMIX_DATA_RANGE, pmix_data_range_t, kPlain),
    TYPE(PMIX_COMMAND, uint8_t, kPlain),
    TYPE(PMIX_INFO_DIRECTIVES, pmix_info_directives_t, kPlain),
    TYPE(PMIX_DATA_TYPE, pmix_data_type_t, kPlain),
    TYPE(PMIX_PROC_STATE, pmix_proc_state_t, kPlain),
    TYPE(PMIX_PROC_INFO, pmix_proc_info_t, kBoxed),
    TYPE(PMIX_DATA_ARRAY, pmix_data_array_t, kBoxed),
    TYPE(PMIX_PROC_RANK, pmix_rank_t, kPlain),
    TYPE(PMIX_QUERY, pmix_query_t, kBoxed),
    TYPE(PMIX_COMPRESSED_STRING, pmix_byte_object_t, kInline),
    TYPE(PMIX_ALLOC_DIRECTIVE, pmix_alloc_directive_t, kPlain),
    TYPE(PMIX_IOF_CHANNEL, pmix_iof_channel_t, kPlain),
    TYPE(PMIX_ENVAR, pmix_envar_t, kInline),
    TYPE(PMIX_COORD, pmix_coord_t, kBoxed),
    TYPE(PMIX_REGATTR, pmix_regattr_t, kBoxed),
    TYPE(PMIX_REGEX, pmix_byte_object_t, kInline),
    TYPE(PMIX_JOB_STATE, pmix_job_state_t, kPlain),
    TYPE(PMIX_LINK_STATE, pmix_link_state_t, kPlain),
    TYPE(PMIX_PROC_CPUSET, pmix_cpuset_t, kBoxed),
    TYPE(PMIX_GEOMETRY, pmix_geometry_t, kBoxed),
    TYPE(PMIX_DEVICE_DIST, pmix_device_distance_t, kBoxed),
    TYPE(PMIX_ENDPOINT, pmix_endpoint_t, kBoxed),
    TYPE(PMIX_TOPO, pmix_topology_t, kBoxed),
    TYPE(PMIX_DEVTYPE, pmix_device_type_t, kPlain),
    TYPE(PMIX_LOCTYPE, pmix_locality_t, kPlain),
    TYPE(PMIX_COMPRESSED_BYTE_OBJECT, pmix_byte_object_t, kInline),
    TYPE(PMIX_PROC_NSPACE, pmix_nspace_t, kBoxed),
    TYPE(PMIX_PROC_STATS, pmix_proc_stats_t, kBoxed),
    TYPE(PMIX_DISK_STATS, pmix_disk_stats_t, kBoxed),
    TYPE(PMIX_NET_STATS, pmix_net_stats_t, kBoxed),
    TYPE(PMIX_NODE_STATS, pmix_node_stats_t, kBoxed),
    TYPE(PMIX_DATA_BUFFER, pmix_data_buffer_t, kBoxed),
    TYPE(PMIX_STOR_MEDIUM, pmix_storage_medium_t, kPlain),
    TYPE(PMIX_STOR_ACCESS, pmix_storage_accessibility_t, kPlain),
    TYPE(PMIX_STOR_PERSIST, pmix_storage_persistence_t, kPlain),
    TYPE(PMIX_STOR_ACCESS_TYPE, pmix_storage_access_type_t, kPlain),
};
#undef TYPE

constexpr auto kTypeByCode = [] {
  std::array<const DataType*, kTypes.back().code + 1> table{};
  for (const DataType& type : kTypes) table[type.code] = &type;
  return table;
}();

}  // namespace

void DataType::Walk(Walker& walker, void* elements, size_t count) const {
  if (kind == Kind::kPlain) return walker.Plain(elements, count * size);
  for (size_t i = 0; i < count; ++i) walk(walker, static_cast<char*>(elements) + i * size);
}

const DataType* FindType(pmix_data_type_t code) {
  return code < kTypeByCode.size() ? kTypeByCode[code] : nullptr;
}

}  // namespace muster::shim
