set(man_page ${PROJECT_BINARY_DIR}/muster.1)
add_custom_command(OUTPUT ${man_page}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make-man-page $<TARGET_FILE:muster> ${man_page}
  DEPENDS muster make-man-page muster.1.in)
add_custom_target(man_page ALL DEPENDS ${man_page})

install(TARGETS muster RUNTIME DESTINATION bin)
install(TARGETS muster-gateway muster-keeper pmix DESTINATION libexec/muster)
install(FILES ${man_page} DESTINATION share/man/man1)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME muster)
