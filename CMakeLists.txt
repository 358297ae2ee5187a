# If this fails, pyproject.toml has the package built as Python only.
cmake_minimum_required(VERSION 3.26)
project(jax_nppstats LANGUAGES CXX)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

function(python_package_directory package result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE directory OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${directory}" PARENT_SCOPE)
endfunction()
python_package_directory(jaxlib JAXLIB_ROOT)

# nvcc is that of the build requirements, or else the system's.
python_package_directory(nvidia.cu13 toolkit)
if(toolkit AND EXISTS "${toolkit}/bin/nvcc")
  set(CMAKE_CUDA_COMPILER "${toolkit}/bin/nvcc")
  # This nvcc looks in lib64 but ships lib.
  string(APPEND CMAKE_CUDA_FLAGS_INIT " -L\"${toolkit}/lib\"")
endif()

# Machine code for every generation from Turing on, because a driver cannot compile the PTX of a
# newer toolkit than its own. Making PTX takes most of the compile time, so Ampere's serves the later
# generations, and is kept for GPUs to come. Only two files have instructions to gain from Hopper's.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real)
  set(later "sm_90,sm_100,sm_120")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    string(APPEND later ",sm_110")
  endif()
  file(GLOB_RECURSE device_sources CONFIGURE_DEPENDS csrc/*.cu)
  set_property(SOURCE ${device_sources} PROPERTY COMPILE_OPTIONS
               "-gencode=arch=compute_80,code=[compute_80,sm_80,${later}]")
  set_property(SOURCE csrc/pointwise/integers.cu csrc/resize/pairs.cu PROPERTY COMPILE_OPTIONS
               "-gencode=arch=compute_80,code=sm_80" "-gencode=arch=compute_90,code=[compute_90,${later}]")
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
enable_language(CUDA)

function(add_extension name)
  nanobind_add_module(${name} STABLE_ABI NOMINSIZE ${ARGN})
  target_include_directories(${name} PRIVATE csrc)
  target_include_directories(${name} SYSTEM PRIVATE
                             ${JAXLIB_ROOT}/include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>)
  install(TARGETS ${name} LIBRARY DESTINATION jax_nppstats)
endfunction()

# Two modules, so that the kernels load whatever happens to NPP.
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/*.cc csrc/*.cu)
file(GLOB npp_sources CONFIGURE_DEPENDS csrc/npp/*.cc csrc/npp/*.cu)
list(REMOVE_ITEM kernel_sources ${npp_sources})
add_extension(_native ${kernel_sources})
add_extension(_native_npp ${npp_sources} csrc/device_check.cu)

# FindCUDAToolkit does not understand the toolkit's wheels, whose libraries have no plain .so name.
foreach(library nppist nppc)
  find_library(${library}_LIBRARY NAMES ${library} lib${library}.so.13 REQUIRED NO_CACHE
               HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES})
  target_link_libraries(_native_npp PRIVATE ${${library}_LIBRARY})
endforeach()
# Where NPP's wheel lies. cuda-pathfinder does not look there once NPP 12 is in the process.
set_target_properties(_native_npp PROPERTIES INSTALL_RPATH "$ORIGIN/../nvidia/cu13/lib")
