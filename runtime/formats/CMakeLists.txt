target_sources(
  stoker_core PRIVATE
  choose_files.cpp
  class_folders.cpp
  column.cpp
  find_files.cpp
  format.cpp
  megatron.cpp
  npy.cpp
  npy_header.cpp
  npy_type.cpp
  npz_writer.cpp
  open_entries.cpp
  open_source.cpp
  python_literal.cpp
  raw.cpp
  zip_archive.cpp
)
