# A toolchain file for building on x86-64 for aarch64. TAILFIN_TARGET_ROOT, in the environment, is a
# root that has the libraries; tools/package.sh makes one. The agent alone needs none.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

set(TAILFIN_TARGET_ROOT $ENV{TAILFIN_TARGET_ROOT} CACHE PATH "A Debian root for arm64")
if(TAILFIN_TARGET_ROOT)
  set(CMAKE_SYSROOT ${TAILFIN_TARGET_ROOT})
  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
  set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
  set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
  set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
  set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig)
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT})
endif()
