# Finds the compilers, if any: nvcc is that of the build requirements, or else the system's.

function(python_package_directory package result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE directory OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} "${directory}" PARENT_SCOPE)
endfunction()

include(CheckLanguage)
check_language(CXX)
python_package_directory(nvidia.cu13 toolkit)
if(toolkit AND EXISTS "${toolkit}/bin/nvcc")
  set(CMAKE_CUDA_COMPILER "${toolkit}/bin/nvcc")
  # This nvcc looks in lib64 but ships lib.
  string(APPEND CMAKE_CUDA_FLAGS_INIT " -L\"${toolkit}/lib\"")
else()
  check_language(CUDA)
endif()
