#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include <stoker/config.hpp>

#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// Of an IDX file, as MNIST has them: one big-endian array.
struct IdxHeader {
  DType dtype;
  Shape shape;
  std::int64_t data_offset;
};

/// Parses the bytes of a whole file. Throws a `DataError` unless they hold just what it declares.
IdxHeader parse_idx_header(std::string_view file);

/// Whether a name ends like train-images-idx3-ubyte, or like that and .gz.
bool is_idx(const std::string& file);

SourcePtr open_idx(const std::filesystem::path& file, const Setting& source);

}  // namespace stoker::detail
