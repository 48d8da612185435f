# Nothing is compiled here: the PyTorch shim is built against the user's torch on first use.
set(share ${PROJECT_BINARY_DIR}/share/opscope)
file(MAKE_DIRECTORY ${share})
foreach(folder python/bootstrap python/opscope_adapters pytorch)
  get_filename_component(name ${folder} NAME)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${share}/${name} SYMBOLIC)
  install(DIRECTORY ${folder} DESTINATION share/opscope PATTERN __pycache__ EXCLUDE)
endforeach()
