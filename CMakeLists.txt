cmake_minimum_required(VERSION 3.24)
project(ortops VERSION 0.1.0 LANGUAGES CXX)

option(ORTOPS_WERROR "Treat warnings as errors" OFF)
option(ORTOPS_TESTS "Build the programs in tests/native" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
include(cmake/xsimd.cmake)

add_library(ortops_options INTERFACE)
target_include_directories(ortops_options INTERFACE ortops)
target_compile_definitions(ortops_options INTERFACE ORTOPS_VERSION="${PROJECT_VERSION}")
target_link_libraries(ortops_options INTERFACE xsimd Threads::Threads)
if(MSVC)
  set(cxx_flags /W3 /fp:precise /bigobj)
else()
  # Geometry must round as it is written, so nothing is fused unless a kernel asks for it.
  set(cxx_flags -ffp-contract=off -fno-trapping-math -fno-math-errno -Wall -Wextra
                $<$<BOOL:${ORTOPS_WERROR}>:-Werror>)
endif()
target_compile_options(ortops_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ortops/*.cc)
file(GLOB simd_sources CONFIGURE_DEPENDS ortops/cpu/simd/*/kernels.cc)
list(REMOVE_ITEM sources ${simd_sources})
add_library(ortops SHARED ${sources})
target_link_libraries(ortops PRIVATE ortops_options ${CMAKE_DL_LIBS})
include(cmake/instruction_sets.cmake)
file(GLOB cuda_sources CONFIGURE_DEPENDS ortops/cuda/*.cu)
include(cmake/cuda.cmake)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(ortops PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/ortops/exports.map)
endif()

if(WIN32)
  # MinGW would name it libortops.dll.
  set_target_properties(ortops PROPERTIES PREFIX "")
endif()

if(ORTOPS_TESTS)
  add_subdirectory(tests/native)
endif()

if(SKBUILD)
  install(TARGETS ortops LIBRARY DESTINATION ortops RUNTIME DESTINATION ortops)
else()
  include(GNUInstallDirs)
  install(TARGETS ortops)
endif()
