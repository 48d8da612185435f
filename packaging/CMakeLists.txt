# What lets other tools find an installed copy. Each file works wherever the prefix is moved.
include(CMakePackageConfigHelpers)

install(EXPORT opscope NAMESPACE opscope:: FILE opscope-config.cmake DESTINATION lib/cmake/opscope)
write_basic_package_version_file(opscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/opscope-config-version.cmake DESTINATION lib/cmake/opscope)

configure_file(opscope.pc.in opscope.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/opscope.pc DESTINATION lib/pkgconfig)

# man and the shells look beside the command, which for a wheel is outside the package.
set(beside_command share)
if(SKBUILD)
  set(beside_command ${SKBUILD_DATA_DIR}/share)
endif()

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/completion ${PROJECT_BINARY_DIR}/share/opscope/completion
     SYMBOLIC)
install(DIRECTORY completion DESTINATION share/opscope)
install(FILES completion/bash DESTINATION ${beside_command}/bash-completion/completions RENAME opscope)
install(FILES completion/zsh DESTINATION ${beside_command}/zsh/site-functions RENAME _opscope)
install(FILES completion/fish DESTINATION ${beside_command}/fish/vendor_completions.d
        RENAME opscope.fish)

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "The command cannot run here, so there will be no man page")
  return()
endif()
add_custom_command(OUTPUT opscope.1 DEPENDS opscope_cli man/make_page man/opscope.1.in man/verb.awk
                   COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/man/make_page opscope.1
                           ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:opscope_cli> VERBATIM)
add_custom_target(man_page ALL DEPENDS opscope.1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/opscope.1 DESTINATION ${beside_command}/man/man1)
