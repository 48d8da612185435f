# What the adapters that stand in for VTune and Nsight share. Each has its own copy, and tables.
function(add_annotation_adapter name headers)
  set(shared ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${name} MODULE ${ARGN} ${shared}/labels.c ${shared}/numbers.c ${shared}/ranges.c
                             ${shared}/stacks.c ${shared}/symbols.c)
  target_include_directories(${name} PRIVATE ${shared})
  target_link_libraries(${name} PRIVATE opscope ${headers} Threads::Threads ${CMAKE_DL_LIBS})
  # Programs keep our functions and handles, and may close the library that loaded us.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-z,now)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN" BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${name} LIBRARY DESTINATION lib)
endfunction()
