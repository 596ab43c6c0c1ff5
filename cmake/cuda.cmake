# Adds the CUDA kernels if a suitable nvcc is found. ORTOPS_CUDA, as a CMake or an environment
# variable, forces them ON or OFF.
if(NOT DEFINED ORTOPS_CUDA AND DEFINED ENV{ORTOPS_CUDA})
  set(ORTOPS_CUDA "$ENV{ORTOPS_CUDA}")
endif()
if(DEFINED ORTOPS_CUDA AND NOT ORTOPS_CUDA)
  return()
endif()

# This compiles a program, so it also fails if nvcc rejects the host compiler.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE nvcc_banner)
  string(REGEX MATCH "release (1[2-9]|[2-9][0-9])\\." nvcc_is_recent "${nvcc_banner}")
endif()
if(NOT nvcc_is_recent)
  if(ORTOPS_CUDA)
    message(FATAL_ERROR "ORTOPS_CUDA is on, but no working nvcc 12 or later was found")
  endif()
  message(STATUS "No working nvcc 12 or later: building without CUDA")
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known_codes)
  set(architectures 70 75 80 86 89 90 100 120)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|ARM64")
    # Jetson's Xavier, Orin and Thor, which was 101 before CUDA 13. They run no other card's code.
    list(APPEND architectures 72 87 101 110)
  endif()
  foreach(architecture ${architectures})
    if(known_codes MATCHES "sm_${architecture}[^0-9]")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
    endif()
  endforeach()
  # The oldest PTX runs on every later GPU.
  list(APPEND CMAKE_CUDA_ARCHITECTURES 75-virtual)
endif()
enable_language(CUDA)

target_sources(ortops PRIVATE ${cuda_sources})
target_compile_definitions(ortops PRIVATE ORTOPS_WITH_CUDA)
# With the static runtime, the library loads on a machine that has no driver.
set_target_properties(ortops PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CUDA_RUNTIME_LIBRARY Static CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden)
set(cuda_flags --fmad=false)
if(ORTOPS_WERROR)
  # A kernel that spills registers then fails the build.
  list(APPEND cuda_flags --Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error)
endif()
target_compile_options(ortops PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
