set(sources
    api/arguments.cc api/events.cc api/exchange.cc api/groups.cc api/hardware.cc
    api/job_control.cc
    api/lifecycle.cc api/log.cc api/names.cc api/queries.cc api/refused.cc api/spawn.cc
    api/spawn_directives.cc
    client/connection.cc client/data.cc client/events.cc client/job_facts.cc
    client/private_store.cc client/session.cc
    helpers/argv.cc helpers/attributes.cc helpers/buffer.cc helpers/constants.cc helpers/info.cc
    helpers/names.cc helpers/newer.cc helpers/older.cc helpers/printing.cc helpers/structs.cc helpers/value.cc
    values/directives.cc values/hwloc_objects.cc values/packing.cc values/types.cc)
# These declare functions differently from the headers that the others include.
set_source_files_properties(api/refused.cc helpers/older.cc runtime.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_compile_definitions(MUSTER_VERSION="${PROJECT_VERSION}")

# The names of PMIx's attributes and their keys, as one string.
find_file(PMIX_COMMON_HEADER pmix_common.h HINTS ${PMIX_INCLUDE_DIRS} REQUIRED)
get_filename_component(header_directory ${PMIX_COMMON_HEADER} DIRECTORY)
file(GLOB headers ${header_directory}/pmix_common.h ${header_directory}/pmix_deprecated.h)
set(dictionary "")
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "#define PMIX_[A-Z0-9_]+ +\"pmix[^\"]*\"" definitions "${text}")
  list(TRANSFORM definitions REPLACE "#define ([^ ]+) +\"(.*)\"" "\"\\1\\\\0\" \"\\2\\\\0\"\n")
  string(JOIN "" dictionary "${dictionary}" ${definitions})
endforeach()
file(CONFIGURE OUTPUT attributes.inc CONTENT "${dictionary}")
include_directories(${CMAKE_CURRENT_BINARY_DIR})

# It is linked without libstdc++; runtime.cc has what that leaves missing. Without
# inlining, libstdc++'s headers would leave more.
add_library(pmix MODULE ${sources} line_buffering.cc preload.cc runtime.cc ${MUSTER_BASE_SOURCES})
target_link_libraries(pmix PRIVATE pmix_headers)
target_compile_options(pmix PRIVATE -O2 -fno-exceptions -fno-rtti -fvisibility-inlines-hidden
                       -fno-semantic-interposition -ftls-model=initial-exec)
# Every rank loads it, and each segment that it has is a mapping more.
target_link_options(pmix PRIVATE -nodefaultlibs LINKER:-z,defs LINKER:-z,nodelete
                    LINKER:-z,noseparate-code LINKER:-soname,libpmix.so.2
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(pmix PRIVATE c gcc)
set_target_properties(pmix PROPERTIES
  SUFFIX .so.2
  LIBRARY_OUTPUT_DIRECTORY ${MUSTER_PRIVATE_DIR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The same code for the gateway to link, and for tests, where sanitizers can see into it.
muster_library(muster_shim SOURCES ${sources} USES muster_base pmix_headers)
