# The toolchain of `make wheels`: Zig's Clang, which brings the headers and the C++ runtime of every
# platform. The variable WHEEL_PLATFORM is the wheel's platform tag.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES WHEEL_PLATFORM)

if(WHEEL_PLATFORM MATCHES "^manylinux_([0-9]+)_([0-9]+)_(.+)$")
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_MATCH_3})
  set(zig_system linux-gnu.${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
elseif(WHEEL_PLATFORM MATCHES "^macosx_([0-9]+)_([0-9]+)_arm64$")
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
  set(zig_system macos.${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
  # CMake asks for this program, but runs it only to change a name or a search path.
  set(CMAKE_INSTALL_NAME_TOOL false)
  set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
elseif(WHEEL_PLATFORM STREQUAL "win_amd64")
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR x86_64)
  set(zig_system windows-gnu)
else()
  message(FATAL_ERROR "WHEEL_PLATFORM is '${WHEEL_PLATFORM}', for which there is no toolchain")
endif()

set(CMAKE_CXX_COMPILER python-zig c++ -target ${CMAKE_SYSTEM_PROCESSOR}-${zig_system})
# Zig keeps debugging information unless it is told not to.
set(CMAKE_SHARED_LINKER_FLAGS_INIT -s)
