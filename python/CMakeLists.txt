# The extension is built only for a wheel, so that plain CMake needs no Python.
if(NOT SKBUILD)
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(opscope_python MODULE ${native_sources})
target_compile_definitions(opscope_python PRIVATE Py_LIMITED_API=0x030A0000 PY_SSIZE_T_CLEAN)
target_link_libraries(opscope_python PRIVATE opscope Python::Module Threads::Threads)
set_target_properties(opscope_python PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                      INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS opscope_python LIBRARY DESTINATION .)
