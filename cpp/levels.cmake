# Chooses the instruction levels of the Python package, as the list `levels`.
set(FASTVFA_LEVELS "" CACHE STRING
  "The instruction levels to build, or all; by default those that this machine runs")
set(levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(APPEND levels avx2 avx512)
endif()
if(NOT FASTVFA_LEVELS AND NOT CMAKE_CROSSCOMPILING)
  # The baseline is always among them, so the wheel runs on any processor.
  try_run(best_level probe_compiled ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_LIST_DIR}/bindings/modules/probe.cpp)
  math(EXPR count "${best_level} + 1")
  list(SUBLIST levels 0 ${count} levels)
elseif(FASTVFA_LEVELS AND NOT FASTVFA_LEVELS STREQUAL all)
  set(levels ${FASTVFA_LEVELS})
endif()

# Next to a better level, the baseline is only a fallback for processors from before about 2013. So
# it is compiled quickly, with little optimisation, unless the levels were named.
if(NOT FASTVFA_LEVELS AND avx2 IN_LIST levels AND NOT MSVC)
  set(quick_level baseline)
endif()
