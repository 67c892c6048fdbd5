# The flight core as a library. Take it in with add_subdirectory() or, once installed, find_package(orbayes),
# and link to orbayes::orbayes. The Makefile and the Python package both build through this file.
cmake_minimum_required(VERSION 3.21)
project(orbayes LANGUAGES C)

include(CheckCCompilerFlag)
include(CheckCSourceCompiles)
include(GNUInstallDirs)

option(ORBAYES_NEON "Turn NEON on when the target is a 32-bit Cortex-A" ON)
option(ORBAYES_POSIX "Build orbayes::posix, which keeps storage in files" ${UNIX})
option(ORBAYES_DEVELOPMENT "Fail on warnings, record call graphs, and offer the tests as targets" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
if(ORBAYES_DEVELOPMENT)
  add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wvla -Wstrict-prototypes -Werror)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(orbayes ${sources})
add_library(orbayes::orbayes ALIAS orbayes)
target_include_directories(orbayes PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# A fused multiply-add rounds differently. These come after the caller's flags, so every build gives the same bits.
target_compile_options(orbayes PRIVATE -fno-fast-math -ffp-contract=off)
# This changes no value, and lets GCC vectorise the clamps of the first pass.
set_source_files_properties(src/sensor/signals.c PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

# The compiler is asked what it builds for. The build machine may be of any kind.
if(ORBAYES_NEON)
  check_c_source_compiles("
    #if !defined(__arm__) || __ARM_ARCH_PROFILE != 'A' || !defined(__ARM_FP) || defined(__ARM_NEON)
    #error
    #endif
    int main(void) { return 0; }" ORBAYES_NEEDS_NEON_FLAG)
  target_compile_options(orbayes PRIVATE $<$<BOOL:${ORBAYES_NEEDS_NEON_FLAG}>:-mfpu=neon>)
endif()

set(libraries orbayes)
install(DIRECTORY include/ TYPE INCLUDE)

if(ORBAYES_POSIX)
  file(GLOB posix_sources CONFIGURE_DEPENDS posix/*.c)
  add_library(orbayes_posix ${posix_sources})
  add_library(orbayes::posix ALIAS orbayes_posix)
  set_target_properties(orbayes_posix PROPERTIES EXPORT_NAME posix)
  target_include_directories(orbayes_posix PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/posix>)
  target_link_libraries(orbayes_posix PUBLIC orbayes)
  list(APPEND libraries orbayes_posix)
  install(FILES posix/orbayes_posix.h TYPE INCLUDE)

  if(PROJECT_IS_TOP_LEVEL)
    add_executable(orbayes-classify example/classify.c)
    target_link_libraries(orbayes-classify orbayes_posix)
  endif()
endif()

install(TARGETS ${libraries} EXPORT orbayes INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT orbayes NAMESPACE orbayes:: FILE orbayes-config.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/orbayes)

if(ORBAYES_DEVELOPMENT)
  # Where the compiler can, it leaves each file's stack frames and calls beside the object.
  check_c_compiler_flag(-fcallgraph-info=su ORBAYES_HAS_CALL_GRAPH)
  target_compile_options(orbayes PRIVATE $<$<BOOL:${ORBAYES_HAS_CALL_GRAPH}>:-fcallgraph-info=su>)

  file(GLOB tests CONFIGURE_DEPENDS tests/*.c)
  foreach(source IN LISTS tests)
    cmake_path(GET source STEM name)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_compile_options(${name} PRIVATE -ffp-contract=off)
    target_link_libraries(${name} orbayes m)
    if(name MATCHES "^fuzz_")
      target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    endif()
  endforeach()
endif()
