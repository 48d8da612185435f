if(NOT TARGET tools::ittnotify)
  message(STATUS "ittnotify was not found, so VTune will see nothing of opscope's")
  return()
endif()

add_library(opscope_to_itt MODULE bridge.c)
target_include_directories(opscope_to_itt PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(opscope_to_itt PRIVATE tools::ittnotify)
# Another copy of ittnotify, such as PyTorch's, must not take the place of this one. Its uses of
# libdl and libpthread are weak, and so would not keep them.
target_link_options(opscope_to_itt PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-as-needed)
install(TARGETS opscope_to_itt LIBRARY DESTINATION lib)
