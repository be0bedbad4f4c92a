# freshet and freshet-run start once for every job, and loading shared libraries is most of what
# that costs. freshet keeps the shared C library, which it needs to look users up.
if(NOT FRESHET_STATIC OR FRESHET_SANITIZE)
  return()
endif()

# Sets PACKAGE_ARCHIVES, or leaves it unset if one is not installed.
function(find_archives package)
  foreach(library ${${package}_STATIC_LIBRARIES})
    if(library MATCHES "^(m|pthread|dl|rt)$")
      list(APPEND archives ${library})
      continue()
    endif()
    find_library(${library}_ARCHIVE lib${library}.a HINTS ${${package}_STATIC_LIBRARY_DIRS})
    if(NOT ${library}_ARCHIVE)
      return()
    endif()
    list(APPEND archives ${${library}_ARCHIVE})
  endforeach()
  set(${package}_ARCHIVES ${archives} PARENT_SCOPE)
endfunction()

set_target_properties(freshet PROPERTIES LINKS_ARCHIVES ON)
foreach(package glib-2.0 libevent_core libevent_extra jansson yaml-0.1 zlib)
  find_archives(${package})
  if(${package}_ARCHIVES)
    get_target_property(shared PkgConfig::${package} INTERFACE_LINK_LIBRARIES)
    set_target_properties(PkgConfig::${package} PROPERTIES INTERFACE_LINK_LIBRARIES
      "$<IF:$<BOOL:$<TARGET_PROPERTY:LINKS_ARCHIVES>>,${${package}_ARCHIVES},${shared}>")
  endif()
endforeach()

set_property(TARGET PkgConfig::libevent_extra APPEND PROPERTY INTERFACE_LINK_LIBRARIES
             PkgConfig::libevent_core)

include(CheckLinkerFlag)
check_linker_flag(C -static-pie LINKS_STATIC_PIE)
if(LINKS_STATIC_PIE)
  target_link_options(freshet-run PRIVATE -static-pie)
endif()
