# find_package(sard) gives the targets sard::sard (shared) and, on Linux, sard::sard_static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/sard-targets.cmake)
