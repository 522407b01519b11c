# In the order in which they may include each other.
foreach(room base config device tensor transfer ops storage formats order graph pipeline loader)
  add_subdirectory(${room})
endforeach()
