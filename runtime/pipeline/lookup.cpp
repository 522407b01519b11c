#include "runtime/pipeline/lookup.hpp"

#include <fmt/core.h>

#include <utility>

#include "kernels/element.hpp"

namespace stoker::detail {

Ids ids_in(const Rows& rows, const Places& places, const Source& table, Scratch& scratch) {
  const Route runs = route(rows, places, rows.dtype, std::nullopt, scratch);
  const auto ids = scratch.take<std::int64_t>(runs.values);
  kernels::dispatch(rows.dtype, [&]<class T>(kernels::Type<T>) {
    if constexpr (is_integer(dtype_of<T>)) {
      auto out = ids.begin();
      for (std::int64_t run = 0; run < runs.count; ++run) {
        for (std::int64_t i = 0; i < runs.runs.values[run]; ++i) {
          const T id = kernels::load<T>(runs.runs.from[run] + i * sizeof(T));
          if (std::cmp_less(id, 0) || std::cmp_greater_equal(id, table.size())) {
            throw RecordError(
                runs.record_of(run),
                fmt::format("the id {} is out of range: {} has {} records, numbered from 0", id,
                            table.name(), table.size()));
          }
          *out++ = static_cast<std::int64_t>(id);
        }
      }
    }
  });
  return ids;
}

}  // namespace stoker::detail
