# Test programs. They link the library's objects, so they share its sanitizer flags.
option(ORTOPS_CUDA_SHIM "Run the CUDA kernels on the host; needs Clang and AddressSanitizer" OFF)

get_target_property(simd_objects ortops SIMD_OBJECTS)
function(add_test_program name source)
  add_executable(${name} ${source} $<TARGET_OBJECTS:ortops> ${simd_objects})
  target_link_libraries(${name} PRIVATE ortops_options ${CMAKE_DL_LIBS} ${ARGN})
endfunction()

add_executable(pool_size pool_size.cc)
target_link_libraries(pool_size PRIVATE ortops_options)

if(NOT ORTOPS_CUDA_SHIM)
  add_test_program(driver driver.cc)
  return()
endif()

# The sanitizers take minutes to compile into kernels, which is wasted on those that cannot run here.
file(READ /proc/cpuinfo processor)
if(TARGET ortops_avx512 AND NOT processor MATCHES "avx512bw")
  target_compile_options(ortops_avx512 PRIVATE -fno-sanitize=all -Wno-unused-command-line-argument)
endif()

function(add_shimmed_kernels name root)
  list(TRANSFORM cuda_sources REPLACE "^${PROJECT_SOURCE_DIR}/ortops" "${root}")
  set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
  add_library(${name} STATIC ${cuda_sources} cuda_shim/fibers.cc)
  target_include_directories(${name} PUBLIC cuda_shim PRIVATE ${root})
  target_link_libraries(${name} PRIVATE ortops_options)
  target_compile_options(${name} PRIVATE -Wno-pass-failed)
endfunction()

target_compile_definitions(ortops PRIVATE ORTOPS_WITH_CUDA)
add_shimmed_kernels(kernels ${PROJECT_SOURCE_DIR}/ortops)
add_test_program(driver driver.cc kernels)
add_test_program(delegation delegation.cc kernels)
add_test_program(fuzz fuzz.cc kernels -fsanitize=fuzzer)

# A copy of the kernels with two planted faults, which the tests expect to be caught.
set(planted ${CMAKE_CURRENT_BINARY_DIR}/planted)
file(GLOB originals ${PROJECT_SOURCE_DIR}/ortops/cuda/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${originals})
foreach(original ${originals})
  file(READ ${original} text)
  string(REPLACE "__syncthreads();" "" text "${text}")
  string(REPLACE "k < count ? widen(" "k <= count ? widen(" text "${text}")
  cmake_path(GET original FILENAME name)
  file(CONFIGURE OUTPUT ${planted}/cuda/${name} CONTENT "${text}" @ONLY)
endforeach()
add_shimmed_kernels(planted_kernels ${planted})
add_test_program(planted_driver driver.cc planted_kernels)
