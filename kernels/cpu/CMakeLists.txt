target_sources(
  stoker_core PRIVATE
  convert.cpp
  convert_floats.cpp
  copy.cpp
  feistel.cpp
  pixels.cpp
)

# Their loops are vectorised by hand; trying again would only slow the build.
set_source_files_properties(convert_floats.cpp pixels.cpp TARGET_DIRECTORY stoker_core
                            PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
