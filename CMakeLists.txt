cmake_minimum_required(VERSION 3.26)
project(jax_nppstats LANGUAGES NONE)

option(NPPSTATS_REQUIRE_CUDA "Fail instead of building a Python-only package" OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
include(cmake/CudaCompiler.cmake)
if(NOT CMAKE_CUDA_COMPILER OR NOT CMAKE_CXX_COMPILER)
  if(NPPSTATS_REQUIRE_CUDA)
    message(FATAL_ERROR "NPPSTATS_REQUIRE_CUDA is on, but nvcc or a C++ compiler is missing")
  endif()
  message(STATUS "No nvcc or no C++ compiler: building jax_nppstats as Python only")
  return()
endif()

# Machine code from Ampere to Blackwell; PTX for Turing and for any other GPU after Hopper.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90 100-real 120-real)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CXX)
enable_language(CUDA)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)
python_package_directory(jaxlib JAXLIB_ROOT)

# FindCUDAToolkit does not understand the toolkit's wheels, whose libraries have no plain .so name.
foreach(library nppist nppc)
  find_library(${library}_LIBRARY NAMES ${library} lib${library}.so.13 REQUIRED NO_CACHE
               HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/*.cc csrc/*.cu)
nanobind_add_module(_native STABLE_ABI NOMINSIZE ${sources})
target_include_directories(_native PRIVATE csrc)
target_include_directories(_native SYSTEM PRIVATE
                           ${JAXLIB_ROOT}/include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_options(_native PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>)
target_link_libraries(_native PRIVATE ${nppist_LIBRARY} ${nppc_LIBRARY})
install(TARGETS _native LIBRARY DESTINATION jax_nppstats)
