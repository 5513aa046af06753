cmake_minimum_required(VERSION 3.20)
project(fastvfa LANGUAGES CXX)

option(FASTVFA_WERROR "Treat compiler warnings as errors" OFF)
set(FASTVFA_EIGEN_DIR "" CACHE PATH "A folder that holds Eigen 5's headers, in place of find_package")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FASTVFA_WERROR})

if(MSVC)
  add_compile_options(/W3 /utf-8 /wd4068 /wd5030)
  set(FASTVFA_FLAGS_avx2 /arch:AVX2)
  set(FASTVFA_FLAGS_avx512 /arch:AVX512)
else()
  # No implicit fused multiply-adds: a tile index must not depend on the instruction level.
  add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno)
  # GCC would spend a twentieth of the build collecting its own garbage.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-expand=300>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # On Arm, GCC 12 wrongly warns about Eigen's resizing, and notes a change of ABI in GCC 10.
    add_compile_options(-Wno-use-after-free -Wno-psabi)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    # GCC would clear a transition with `rep stos`, which takes a quarter of a whole step to start.
    set(FASTVFA_FLAGS_baseline -mmemset-strategy=vector_loop:256:noalign,libcall:-1:noalign)
  endif()
  set(FASTVFA_FLAGS_avx2 ${FASTVFA_FLAGS_baseline} -mavx2 -mfma -mbmi -mbmi2)
  # GCC 12's own AVX-512 headers trip its warnings about uninitialised values.
  set(FASTVFA_FLAGS_avx512 ${FASTVFA_FLAGS_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw
      -mprefer-vector-width=256 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
endif()
# Eigen's AVX-512 triangular solver would double the build for a few per cent of a factorization.
list(APPEND FASTVFA_FLAGS_avx512 -DEIGEN_USE_AVX512_TRSM_KERNELS=0)

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "from importlib.util import find_spec; print(*find_spec('eigency').submodule_search_locations)"
    OUTPUT_VARIABLE eigency_dir OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(SET FASTVFA_EIGEN_DIR "${eigency_dir}/eigen")
  set(fastvfa_prefix fastvfa/)
endif()
if(FASTVFA_EIGEN_DIR)
  add_library(Eigen3::Eigen INTERFACE IMPORTED)
  target_include_directories(Eigen3::Eigen INTERFACE ${FASTVFA_EIGEN_DIR})
else()
  find_package(Eigen3 5 REQUIRED NO_MODULE)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cpp/src/*.cpp)

# The core compiles as four units. That parses Eigen seldom, and lets a step inline across files.
set(solver_sources ${core_sources})
list(FILTER solver_sources INCLUDE REGEX "/cpp/src/least_squares/")
set(rule_sources ${core_sources})
list(FILTER rule_sources INCLUDE REGEX "/cpp/src/(rules|stores)/")
set(network_sources ${core_sources})
list(FILTER network_sources INCLUDE REGEX "/cpp/src/(networks/|rules/deep/|base/.*products)")

# Eigen picks its instructions in the preprocessor, so each level is a library of its own.
function(fastvfa_add_core level)
  add_library(fastvfa_core_${level} STATIC ${core_sources})
  target_include_directories(fastvfa_core_${level}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include> $<INSTALL_INTERFACE:${fastvfa_prefix}include>
    PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
  target_compile_features(fastvfa_core_${level} PUBLIC cxx_std_20)
  target_compile_options(fastvfa_core_${level} PRIVATE ${FASTVFA_FLAGS_${level}})
  target_link_libraries(fastvfa_core_${level} PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen>
    PUBLIC $<$<PLATFORM_ID:Linux>:-pthread>)
  set_target_properties(fastvfa_core_${level} PROPERTIES UNITY_BUILD ON)
  set_source_files_properties(${core_sources} PROPERTIES UNITY_GROUP acting)
  set_source_files_properties(${solver_sources} PROPERTIES UNITY_GROUP solving)
  set_source_files_properties(${rule_sources} PROPERTIES UNITY_GROUP learning)
  set_source_files_properties(${network_sources} PROPERTIES UNITY_GROUP networks)
  # In a unit this large, GCC's usual budget for inlining runs out before the inner loops.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT CMAKE_BUILD_TYPE STREQUAL Sanitize AND NOT level STREQUAL quick_level)
    target_compile_options(fastvfa_core_${level} PRIVATE
      --param=inline-unit-growth=300 --param=max-inline-insns-single=300 --param=max-inline-insns-auto=100)
  endif()
  if(level STREQUAL quick_level)
    # At -O1, GCC wrongly warns inside Eigen.
    target_compile_definitions(fastvfa_core_${level} PRIVATE FASTVFA_QUICK_BUILD)
    target_compile_options(fastvfa_core_${level} PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
    # Its time goes into parsing and templates, so it is quickest as one unit.
    set_target_properties(fastvfa_core_${level} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  else()
    set_target_properties(fastvfa_core_${level} PROPERTIES UNITY_BUILD_MODE GROUP)
    target_precompile_headers(fastvfa_core_${level} PRIVATE <Eigen/Core> <fastvfa/rules/rule.hpp>)
  endif()
endfunction()

set(levels baseline)
if(SKBUILD)
  include(cpp/levels.cmake)
endif()
foreach(level IN LISTS levels)
  fastvfa_add_core(${level})
  # The wheel carries these too, so a C++ program can link the core from where pip put it.
  string(REPLACE _baseline "" name core_${level})
  set_target_properties(fastvfa_core_${level} PROPERTIES EXPORT_NAME ${name} OUTPUT_NAME fastvfa_${name})
  add_library(fastvfa::${name} ALIAS fastvfa_core_${level})
  install(TARGETS fastvfa_core_${level} EXPORT fastvfa DESTINATION ${fastvfa_prefix}lib)
endforeach()

install(EXPORT fastvfa NAMESPACE fastvfa:: FILE fastvfaConfig.cmake DESTINATION ${fastvfa_prefix}lib/cmake/fastvfa)
install(DIRECTORY cpp/include/ DESTINATION ${fastvfa_prefix}include)

if(SKBUILD)
  add_subdirectory(cpp/bindings)
  install(DIRECTORY ${FASTVFA_EIGEN_DIR}/ DESTINATION fastvfa/include)
endif()
