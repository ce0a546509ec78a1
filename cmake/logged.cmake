# cmake -DLOG=file -P logged.cmake -- COMMAND...
#
# Runs the command with its output in the log, which is shown if the command fails.
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE 5 ${last})
  list(APPEND command "${CMAKE_ARGV${index}}")
endforeach()
execute_process(COMMAND ${command} OUTPUT_FILE ${LOG} ERROR_FILE ${LOG} RESULT_VARIABLE failed)
if(failed)
  file(READ ${LOG} output)
  message(FATAL_ERROR "${output}")
endif()
