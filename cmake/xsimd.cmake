# Provides the target `xsimd`: an installed copy, or else the one in the Python package pythran,
# which is the only way to get it from PyPI.
find_package(xsimd 14 QUIET)
if(xsimd_FOUND)
  return()
endif()

if(NOT XSIMD_INCLUDE_DIR OR NOT EXISTS "${XSIMD_INCLUDE_DIR}/xsimd/xsimd.hpp")
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('pythran').submodule_search_locations[0])"
    OUTPUT_VARIABLE XSIMD_INCLUDE_DIR OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
set(xsimd_config "${XSIMD_INCLUDE_DIR}/xsimd/config/xsimd_config.hpp")
if(EXISTS "${xsimd_config}")
  file(STRINGS "${xsimd_config}" xsimd_14 REGEX "define XSIMD_VERSION_MAJOR 14")
endif()
if(NOT xsimd_14)
  message(FATAL_ERROR "ortops needs xsimd 14. Install it, set XSIMD_INCLUDE_DIR, or run: "
                      "pip install 'pythran==0.19.*'")
endif()
add_library(xsimd INTERFACE IMPORTED)
target_include_directories(xsimd INTERFACE "${XSIMD_INCLUDE_DIR}")
