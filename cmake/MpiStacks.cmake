# The MPI libraries that tests and benchmarks run under Muster. Those that are missing are left out.

set(MUSTER_TOOLS_DIR "$ENV{HOME}/.cache/muster" CACHE PATH
    "Where scripts/install-deps puts what comes from conda-forge")
set(MUSTER_PROGRAM_DIR ${PROJECT_BINARY_DIR}/programs)
set(MUSTER_MPI_STACKS "")

macro(muster_debian_stack stack module)
  pkg_check_modules(${stack} QUIET ${module})
  if(${stack}_FOUND)
    add_library(mpi_${stack} INTERFACE)
    target_include_directories(mpi_${stack} SYSTEM INTERFACE ${${stack}_INCLUDE_DIRS})
    list(GET ${stack}_LINK_LIBRARIES 0 library)
    target_link_libraries(mpi_${stack} INTERFACE ${library})
    list(APPEND MUSTER_MPI_STACKS ${stack})
  endif()
endmacro()

macro(muster_conda_stack stack)
  set(prefix ${MUSTER_TOOLS_DIR}/${stack})
  if(EXISTS ${prefix}/lib/libmpi.so)
    add_library(mpi_${stack} INTERFACE)
    target_include_directories(mpi_${stack} SYSTEM INTERFACE ${prefix}/include)
    target_link_libraries(mpi_${stack} INTERFACE ${prefix}/lib/libmpi.so)
    list(APPEND MUSTER_MPI_STACKS ${stack})
  endif()
endmacro()

muster_debian_stack(openmpi4 ompi-c)
muster_debian_stack(mpich4 mpich)
muster_conda_stack(openmpi416)  # With its own PMIx.
muster_conda_stack(openmpi5)
muster_conda_stack(mpich5)

# Builds programs/NAME-STACK for every stack. It knows nothing of Muster.
function(muster_mpi_program name source)
  foreach(stack IN LISTS MUSTER_MPI_STACKS)
    add_executable(${name}-${stack} ${source})
    target_link_libraries(${name}-${stack} PRIVATE mpi_${stack})
    set_target_properties(${name}-${stack} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${MUSTER_PROGRAM_DIR})
  endforeach()
endfunction()

# Those of scripts/test-libraries. They are not where they were built for, and have no headers or no
# loader of this system's, so each is linked in its own way.
set(MUSTER_FURTHER_STACKS "")
function(muster_further_stack stack headers)
  if(EXISTS ${MUSTER_TOOLS_DIR}/${stack}/.complete)
    add_library(mpi_${stack} INTERFACE)
    target_include_directories(mpi_${stack} SYSTEM INTERFACE ${headers})
    target_link_libraries(mpi_${stack} INTERFACE ${ARGN} -Wl,--disable-new-dtags,--allow-shlib-undefined)
    set(MUSTER_FURTHER_STACKS ${MUSTER_FURTHER_STACKS} ${stack} PARENT_SCOPE)
  endif()
endfunction()

muster_further_stack(intelmpi ${MUSTER_TOOLS_DIR}/mpich5/include ${MUSTER_TOOLS_DIR}/intelmpi/lib/libmpi.so.12)
foreach(stack mpichpmix mvapich)
  muster_further_stack(${stack} ${MUSTER_TOOLS_DIR}/${stack}/include ${MUSTER_TOOLS_DIR}/${stack}/lib/libmpi.so)
endforeach()
set(lib ${MUSTER_TOOLS_DIR}/openmpi410/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
muster_further_stack(openmpi410 ${lib}/openmpi/include ${lib}/libmpi.so.40)
set(lib ${MUSTER_TOOLS_DIR}/openmpi6/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
file(GLOB loader ${lib}/ld-linux*.so.?)
muster_further_stack(openmpi6 ${lib}/openmpi/include ${lib}/libmpi.so.40 ${lib}/libopen_mpi.so.40
                     -Wl,--dynamic-linker,${loader})
