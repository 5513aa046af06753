find_package(pybind11 3.1 CONFIG REQUIRED)

# The bindings never see Eigen, so they compile once and every level links the same objects.
file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
add_library(fastvfa_bindings OBJECT ${binding_sources})
target_include_directories(fastvfa_bindings PUBLIC . ${PROJECT_SOURCE_DIR}/cpp/include)
target_link_libraries(fastvfa_bindings PUBLIC pybind11::module)
set_target_properties(fastvfa_bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Most of this code runs once, at import, so -O3 would only lengthen the build. Its few loops convert
# and check arrays, and need no more than vectorising.
target_compile_options(fastvfa_bindings PRIVATE
  $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O2 -fvect-cost-model=dynamic>)
# Optimizing this one large unit under the sanitizers takes many minutes, and gains little.
target_compile_options(fastvfa_bindings PRIVATE $<$<CONFIG:Sanitize>:-O0>)

pybind11_add_module(_cpu NO_EXTRAS modules/cpu.cpp)
list(JOIN levels " " built)
target_compile_definitions(_cpu PRIVATE FASTVFA_BUILT="${built}")
install(TARGETS _cpu DESTINATION fastvfa)

foreach(level IN LISTS levels)
  pybind11_add_module(_core_${level} NO_EXTRAS modules/core.cpp)
  target_compile_definitions(_core_${level} PRIVATE FASTVFA_ENTRY=PyInit__core_${level})
  target_link_libraries(_core_${level} PRIVATE fastvfa_bindings fastvfa_core_${level})
  install(TARGETS _core_${level} DESTINATION fastvfa)
endforeach()
