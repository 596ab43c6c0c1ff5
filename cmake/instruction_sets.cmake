# Compiles the SIMD sources for each instruction set. cpu/simd/dispatch.h chooses at run time.
function(add_instruction_set isa id)
  add_library(ortops_${isa} OBJECT ${simd_sources})
  target_link_libraries(ortops_${isa} PRIVATE ortops_options)
  target_compile_definitions(ortops_${isa} PRIVATE ORTOPS_ISA=${isa} ORTOPS_ISA_ID=Isa::${id})
  target_compile_options(ortops_${isa} PRIVATE ${ARGN})
  target_link_libraries(ortops PRIVATE ortops_${isa})
  set_property(TARGET ortops APPEND PROPERTY SIMD_OBJECTS $<TARGET_OBJECTS:ortops_${isa}>)
endfunction()

include(CheckCXXSourceCompiles)
check_cxx_source_compiles("
  #if !defined(__x86_64__) && !defined(_M_X64)
  #error
  #endif
  int main() {}" ORTOPS_X86_64)

if(NOT ORTOPS_X86_64)
  add_instruction_set(baseline kBaseline)
  return()
endif()

target_compile_definitions(ortops PRIVATE ORTOPS_X86_64)
add_instruction_set(baseline kBaseline)
if(MSVC)
  add_instruction_set(avx2 kAvx2 /arch:AVX2)
  add_instruction_set(avx512 kAvx512 /arch:AVX512)
else()
  set(avx2_flags -mavx2 -mfma -mf16c -mpopcnt)
  add_instruction_set(avx2 kAvx2 ${avx2_flags})
  add_instruction_set(avx512 kAvx512 ${avx2_flags} -mavx512f -mavx512cd -mavx512dq -mavx512bw
                      -mavx512vl -mprefer-vector-width=512)
  # GCC 12 warns about its own AVX-512 headers.
  target_compile_options(ortops_avx512 PRIVATE
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
endif()
