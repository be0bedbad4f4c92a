# What `make install` puts where. The programs and hooks find each other by sharing a folder.
install(TARGETS freshet freshetd freshet-run DESTINATION bin)
foreach(hook ${hooks})
  install(FILES ${CMAKE_BINARY_DIR}/freshet-${hook} DESTINATION bin)
endforeach()

install(DIRECTORY docs DESTINATION share/doc/freshet)
install(FILES README.md DESTINATION share/doc/freshet OPTIONAL)
file(GLOB examples LIST_DIRECTORIES false CONFIGURE_DEPENDS examples/*)
file(GLOB scripts CONFIGURE_DEPENDS examples/*.sh examples/*.py)
list(REMOVE_ITEM examples ${scripts})
install(FILES ${examples} DESTINATION share/doc/freshet/examples)
install(PROGRAMS ${scripts} DESTINATION share/doc/freshet/examples)
foreach(program freshet freshetd)
  install(FILES packaging/completion.bash DESTINATION share/bash-completion/completions
          RENAME ${program})
endforeach()

# These are made while installing, as the prefix is not known before.
install(CODE "set(packaging [[${CMAKE_CURRENT_LIST_DIR}]])
              set(programs [[${CMAKE_BINARY_DIR}]])")
install(CODE [[
  set(PREFIX "${CMAKE_INSTALL_PREFIX}")
  file(GLOB units RELATIVE "${packaging}/systemd" "${packaging}/systemd/*.in")
  foreach(unit ${units})
    get_filename_component(name "${unit}" NAME_WLE)
    configure_file("${packaging}/systemd/${unit}" "$ENV{DESTDIR}${PREFIX}/lib/systemd/system/${name}"
                   @ONLY NO_SOURCE_PERMISSIONS)
  endforeach()
  execute_process(COMMAND python3 "${packaging}/man_pages.py" "${programs}"
                          "$ENV{DESTDIR}${PREFIX}/share/man/man1" COMMAND_ERROR_IS_FATAL ANY)
]])
