find_package(pybind11 3.1 CONFIG REQUIRED)

set(FASTVFA_LEVELS "" CACHE STRING
  "The instruction levels to build, or all; by default those that this machine runs")
set(levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(APPEND levels avx2 avx512)
endif()
if(NOT FASTVFA_LEVELS AND NOT CMAKE_CROSSCOMPILING)
  # The baseline is always among them, so the wheel runs on any processor.
  try_run(best_level probe_compiled ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/modules/probe.cpp)
  math(EXPR count "${best_level} + 1")
  list(SUBLIST levels 0 ${count} levels)
elseif(FASTVFA_LEVELS AND NOT FASTVFA_LEVELS STREQUAL all)
  set(levels ${FASTVFA_LEVELS})
endif()

# Next to a better level, the baseline is only a fallback for processors from before about 2013. So
# it is compiled quickly, unless every level was asked for. At -O1, GCC wrongly warns inside Eigen.
if(NOT FASTVFA_LEVELS AND avx2 IN_LIST levels AND NOT MSVC)
  target_compile_definitions(fastvfa_core_baseline PRIVATE FASTVFA_QUICK_BUILD)
  target_compile_options(fastvfa_core_baseline PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

# The bindings never see Eigen, so they compile once and every level links the same objects.
file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
add_library(fastvfa_bindings OBJECT ${binding_sources})
target_include_directories(fastvfa_bindings PUBLIC . ${PROJECT_SOURCE_DIR}/cpp/include)
target_link_libraries(fastvfa_bindings PUBLIC pybind11::module)
set_target_properties(fastvfa_bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Optimizing this one large unit under the sanitizers takes many minutes, and gains little.
target_compile_options(fastvfa_bindings PRIVATE $<$<CONFIG:Sanitize>:-O0>)

pybind11_add_module(_cpu NO_EXTRAS modules/cpu.cpp)
list(JOIN levels " " built)
target_compile_definitions(_cpu PRIVATE FASTVFA_BUILT="${built}")
install(TARGETS _cpu DESTINATION fastvfa)

foreach(level IN LISTS levels)
  if(NOT TARGET fastvfa_core_${level})
    fastvfa_add_core(${level})
  endif()
  pybind11_add_module(_core_${level} NO_EXTRAS modules/core.cpp)
  target_compile_definitions(_core_${level} PRIVATE FASTVFA_ENTRY=PyInit__core_${level})
  target_link_libraries(_core_${level} PRIVATE fastvfa_bindings fastvfa_core_${level})
  install(TARGETS _core_${level} DESTINATION fastvfa)
endforeach()
