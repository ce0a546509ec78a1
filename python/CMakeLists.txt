# The Python package. Under pip it is installed into the wheel. Any other build leaves it in
# <build>/python, with links to the sources, so that editing one needs no rebuild.
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)

function(sard_find_numpy interpreter)
  execute_process(
    COMMAND ${interpreter} -c
            "import numpy; assert numpy.__version__[:2] != '1.'; print(numpy.get_include())"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(numpy_headers "${folder}" PARENT_SCOPE)
endfunction()

if(Python_FOUND)
  sard_find_numpy(${Python_EXECUTABLE})
  if(NOT numpy_headers AND NOT SKBUILD)
    execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/environment.py --cache
                    OUTPUT_VARIABLE cache OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    sard_find_numpy(${cache}/venv/bin/python)
  endif()
endif()
if(NOT numpy_headers)
  set(needs "The Python package needs Python 3.11 or later, its headers (python3-dev) and numpy 2")
  if(SKBUILD)
    message(FATAL_ERROR "${needs}")
  endif()
  message(STATUS "${needs}; leaving it out")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/sard)
file(GLOB sources CONFIGURE_DEPENDS extension/*.c)
add_library(sard_python MODULE ${sources})
target_include_directories(sard_python SYSTEM PRIVATE ${Python_INCLUDE_DIRS} ${numpy_headers})
target_compile_definitions(sard_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(sard_python PRIVATE sard_internal)
target_link_options(sard_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(sard_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                                             LIBRARY_OUTPUT_DIRECTORY ${package})
add_subdirectory(../drop-in drop-in)

# The alias gives lib/ as the folder of the package onnxruntime, where programs look for this file.
set(capi lib/capi)
if(SKBUILD)
  # Each finds CUDA's kernels in the package's lib/.
  set_target_properties(sard_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  if(TARGET sard_cli)
    set_target_properties(sard_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
    install(TARGETS sard_cli RUNTIME DESTINATION sard/bin)
  endif()
  install(PROGRAMS $<TARGET_FILE:sard_onnxruntime> DESTINATION sard/${capi})
  install(TARGETS sard_python LIBRARY DESTINATION sard)
  install(FILES sard_alias.pth DESTINATION .)
  return()
endif()

file(GLOB old_entries ${package}/*)
foreach(entry ${old_entries})
  if(IS_SYMLINK ${entry})
    file(REMOVE ${entry})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/sard sard/*.py* sard/*.typed)
foreach(entry ${entries} _alias _hub _torch capi datasets tensorrt)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/sard/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(MAKE_DIRECTORY ${package}/lib)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/lib/sard ${package}/${capi} SYMBOLIC)
# The entry point of pyproject.toml, under a name that pip does not take for an installed Sard.
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/sard_checkout-0.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: sard-checkout\nVersion: 0\n")
file(WRITE ${metadata}/entry_points.txt "[torch_dynamo_backends]\nsard = sard._torch.backend:backend\n")
