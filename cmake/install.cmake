# What `make install` puts under the prefix. Every file finds the others by a relative path, so the
# prefix may be chosen at install time and moved afterwards.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sard)

install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS ${public_libraries} EXPORT sard-targets)
install(EXPORT sard-targets NAMESPACE sard:: DESTINATION ${package_folder})

write_basic_package_version_file(sard-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/sard-config.cmake ${PROJECT_BINARY_DIR}/sard-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/sard.pc.in sard.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sard.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
