# The distribution named onnxruntime. No file of it has a path that the real packages use, so pip
# can add or remove onnxruntime-gpu beside it, and neither loses a file.
add_library(sard_drop_in MODULE EXCLUDE_FROM_ALL init.c)
sard_python_module(sard_drop_in __init__)
add_dependencies(sard_drop_in sard_python sard_onnxruntime)

# Only drop-in/pyproject.toml asks for this component.
set(only COMPONENT drop_in EXCLUDE_FROM_ALL)
install(TARGETS sard_drop_in LIBRARY DESTINATION onnxruntime ${only})
install(FILES onnxruntime/_drop_in.py DESTINATION onnxruntime ${only})
# A wheel cannot hold links.
if(NOT WIN32)
  set(unversioned libonnxruntime${CMAKE_SHARED_LIBRARY_SUFFIX})
endif()
foreach(name $<TARGET_FILE_NAME:sard_onnxruntime> ${unversioned})
  install(PROGRAMS $<TARGET_FILE:sard_onnxruntime> DESTINATION onnxruntime/capi RENAME ${name} ${only})
endforeach()

# The distribution does not depend on one named sard, which pip would look for in an index.
set(bundle onnxruntime/_bundled)
install(DIRECTORY ../python/sard DESTINATION ${bundle} ${only} PATTERN __pycache__ EXCLUDE)
install(TARGETS sard_python LIBRARY DESTINATION ${bundle}/sard ${only})
if(TARGET sard_cuda_kernels)
  install(TARGETS sard_cuda_kernels LIBRARY DESTINATION ${bundle}/sard/lib ${only})
endif()
install(FILES ../LICENSE DESTINATION ${bundle} ${only})
