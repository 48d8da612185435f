# What opscope.read() runs. It needs no Python, so every build has it, for the sanitizers and lint.
add_executable(opscope_columns reader/main.c)
target_link_libraries(opscope_columns PRIVATE opscope_core)
set_target_properties(opscope_columns PROPERTIES OUTPUT_NAME opscope-columns
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec)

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
install(TARGETS opscope_columns RUNTIME DESTINATION libexec)
