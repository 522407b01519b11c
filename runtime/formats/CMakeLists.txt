target_sources(
  stoker_core PRIVATE
  column.cpp
  find_files.cpp
  format.cpp
  npy.cpp
  npy_header.cpp
  npy_type.cpp
  npz_writer.cpp
  open_entries.cpp
  open_source.cpp
  python_literal.cpp
  zip_archive.cpp
)
