#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "collate/transform.hpp"
#include "runtime/storage/source.hpp"

namespace stoker::detail {

/// A transform's results, end to end in scratch memory.
Rows apply_in_scratch(const Transform& transform, const Rows& rows, const Selection& selection,
                      Scratch& scratch);

/// Assembles a field's transforms into a source and one last transform, which writes into the slot.
/// Transforms that can share a pass are fused; any others before the last become part of the
/// source, and work in scratch memory.
class Chain {
 public:
  /// `dtype` is the type that the field asks for in the end, if any.
  Chain(SourcePtr source, std::optional<DType> dtype);

  /// The records' type after all that is appended so far.
  RecordType type() const { return last_ ? last_->type() : source_->type(); }
  /// The type for arithmetic that comes next: float64 if the data or the output is, else float32.
  DType float_type() const;

  /// The transform that the next one may be fused with, if any.
  Transform* last() { return last_.get(); }
  /// Whether all that is appended so far is fused into one pass.
  bool is_one_pass() const { return one_pass_; }
  /// What sets a transform's draws apart from the others' in its field: a hash of its name, and of
  /// how many of that name have asked before. Fusing does not change it.
  std::int64_t next_draws(const std::string& name);

  void append(std::unique_ptr<Transform> transform);
  /// A source of the records as they are after all that is appended so far.
  const SourcePtr& settle();
  /// Goes on with the records of another source, made from the settled one.
  void replace(SourcePtr source);
  /// Appends the conversion to the output's type: the one asked for, else the one that the records
  /// had before any arithmetic.
  void convert();

  struct Ends {
    SourcePtr source;
    std::unique_ptr<const Transform> last;
  };
  /// `in_parts` says that the last transform has to write records cut, or into a grid.
  Ends finish(bool in_parts) &&;

 private:
  SourcePtr source_;
  std::unique_ptr<Transform> last_;
  std::optional<DType> asked_;
  DType stored_;
  bool one_pass_ = true;
  std::map<std::string, std::int64_t> drawn_;
};

}  // namespace stoker::detail
