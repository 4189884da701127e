# How everything is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
# musterd and the keeper may run as root, and share most of their code with the other programs.
set(CMAKE_CXX_FLAGS_RELEASE
    "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection")
# NDEBUG stays, because Debian's gRPC and Abseil were built with it and their headers depend on it.
set(CMAKE_CXX_FLAGS_SANITIZED "-O0 -g1 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE)
  # With paths relative to the source tree, a second checkout hits the first one's cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

# A designated initializer that leaves members out means their defaults, so that is no warning.
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)
include_directories(${PROJECT_SOURCE_DIR})

# For every target but the preloaded shim, which would stop a program that has no sanitizer.
add_library(muster_sanitizers INTERFACE)
if(MUSTER_SANITIZERS)
  target_compile_options(muster_sanitizers INTERFACE -fsanitize=${MUSTER_SANITIZERS}
                         -fno-sanitize-recover=all -fno-omit-frame-pointer)
  target_link_options(muster_sanitizers INTERFACE -fsanitize=${MUSTER_SANITIZERS})
endif()

# muster_library(NAME SOURCES file... [USES target...])
function(muster_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC muster_sanitizers ${arg_USES})
endfunction()
