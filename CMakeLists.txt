cmake_minimum_required(VERSION 3.25)
project(
  stoker
  VERSION 0.1.0
  DESCRIPTION "An asynchronous data-loader runtime"
  LANGUAGES CXX)

option(STOKER_BUILD_PROGRAM "Build the stoker program" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_BUILD_SAMPLES "Build the samples" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)
set(STOKER_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/Arrow.cmake)

# Everything but the device back end. Each folder adds its own sources.
add_library(stoker_core OBJECT)
target_link_libraries(stoker_core PRIVATE stoker_internal)
add_subdirectory(kernels)
add_subdirectory(runtime)
add_subdirectory(collate)

add_library(stoker STATIC $<TARGET_OBJECTS:stoker_core>)
add_library(stoker::stoker ALIAS stoker)
target_link_libraries(stoker PUBLIC stoker_headers PRIVATE stoker_internal)
if(STOKER_CUDA)
  stoker_add_back_end(stoker REAL)
else()
  stoker_add_back_end(stoker ABSENT)
endif()

add_subdirectory(media)

if(STOKER_HAS_TABLES)
  add_subdirectory(tables)
endif()
# Links the components that this build has, and defines STOKER_HAS_TABLES and STOKER_HAS_MEDIA so.
function(stoker_link_components target)
  foreach(component tables media)
    string(TOUPPER STOKER_HAS_${component} present)
    if(${present})
      target_link_libraries(${target} PRIVATE stoker::${component})
      target_compile_definitions(${target} PRIVATE ${present})
    endif()
  endforeach()
endfunction()

if(STOKER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks)
endif()
if(STOKER_BUILD_PROGRAM)
  add_subdirectory(cli)
endif()
if(STOKER_BUILD_SAMPLES)
  add_subdirectory(samples)
endif()

include(cmake/Unity.cmake)
stoker_unite_folders(stoker_core stoker_media stoker_tables stoker_program stoker_tests stoker_gpu_tests)
