#include <stoker/loader.hpp>

#include "runtime/base/error.hpp"
#include "runtime/device/stream.hpp"
#include "runtime/loader/feed.hpp"

namespace stoker {
namespace {

constexpr std::int64_t kLastEpoch = std::int64_t{1} << 40;

void check_epoch(std::int64_t epoch) {
  if (epoch < 0 || epoch > kLastEpoch) {
    detail::fail<ConfigError>("there is no epoch {}: they go from 0 to {}", epoch, kLastEpoch);
  }
}

}  // namespace

Batches::Batches(std::shared_ptr<detail::Feed> feed, std::optional<std::int64_t> epoch)
    : feed_(std::move(feed)), epoch_(epoch) {}

Batches::Iterator Batches::begin() const {
  Iterator iterator;
  iterator.feed_ = feed_;
  iterator.epoch_ = epoch_;
  ++iterator;
  return iterator;
}

Batches::Iterator& Batches::Iterator::operator++() {
  batch_.reset();
  if (!epoch_ || feed_->position().epoch == *epoch_) batch_ = Batch(feed_->next());
  return *this;
}

Batches Loader::epoch(std::int64_t epoch) {
  check_epoch(epoch);
  feed_->seek({epoch});
  return {feed_, epoch};
}

Batches Loader::forever() { return {feed_, std::nullopt}; }

Batches::Iterator Loader::begin() { return Batches(feed_, feed_->position().epoch).begin(); }

std::int64_t Loader::steps(std::int64_t epoch) const {
  check_epoch(epoch);
  return feed_->schedule().steps(epoch);
}

double Loader::progress() const {
  const auto [epoch, unit] = feed_->position();
  return feed_->pipeline().batcher().share_before(epoch, unit);
}

Device Loader::device() const { return feed_->device(); }

void Loader::set_stream(Stream stream) {
  detail::check_stream(stream);
  feed_->set_stream(stream);
}

Loader open(Config config, const Options& options) {
  for (const std::string& assignment : options.overrides) config.set(assignment);
  const Setting root = config.root();
  root.allow({"$schema", "seed", "fields", "order", "batch", "neighbors", "loader"});
  return Loader(std::make_shared<detail::Feed>(root, options));
}

Loader open(const std::filesystem::path& file, const Options& options) {
  return open(Config::read(file), options);
}

}  // namespace stoker
