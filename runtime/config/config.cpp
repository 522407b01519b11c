#include <algorithm>
#include <charconv>

#include <stoker/config.hpp>

#include "runtime/base/error.hpp"
#include "runtime/config/document.hpp"

namespace stoker {

using detail::Document;
using detail::fail;
using Json = nlohmann::json;

namespace {

/// The key that a string stands for, where a setting has a short form: "order": "shuffle" is
/// {"mode": "shuffle"}. `parent` and `key` lead to the string.
const char* short_form_of(std::string_view parent, std::string_view key) {
  if (parent == "fields") return "source";
  return key == "order" || key == "collate" ? "mode" : "path";
}

Json& member(Json& json, std::string_view key, std::string_view assignment) {
  if (json.is_null() || json.is_object()) return json[std::string(key)];
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(key.begin(), key.end(), index);
  if (!json.is_array() || error != std::errc() || end != key.end() || index >= json.size()) {
    fail<ConfigError>("cannot set {}: there is no place for \"{}\" in that {}", assignment, key,
                      json.type_name());
  }
  return json[index];
}

}  // namespace

Config Config::of(Document document) {
  Config config;
  config.document_ = std::make_shared<Document>(std::move(document));
  return config;
}

Config::Config(const Json& json) : Config(of({json, "pipeline", {}})) {}

Config Config::read(const std::filesystem::path& file) { return of(Document::read(file)); }

Config Config::parse(std::string_view text, std::string name) {
  return of(Document::parse(text, std::move(name)));
}

Config& Config::set(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  std::string_view keys = assignment.substr(0, equals);
  if (equals == std::string_view::npos || keys.empty()) {
    fail<ConfigError>("cannot set \"{}\": write KEY=VALUE, as in loader.workers=2", assignment);
  }
  if (std::cmp_greater_equal(std::ranges::count(keys, '.'), Document::kMaxDepth)) {
    fail<ConfigError>("cannot set a key deeper than the limit of {} levels", Document::kMaxDepth);
  }

  Document changed = *document_;
  Json* json = &changed.json;
  std::string_view parent;
  while (true) {
    const std::string_view key = keys.substr(0, keys.find('.'));
    json = &member(*json, key, assignment);
    if (key.size() == keys.size()) break;
    if (json->is_string()) *json = Json::object({{short_form_of(parent, key), *json}});
    keys.remove_prefix(key.size() + 1);
    parent = key;
  }
  const std::string_view value = assignment.substr(equals + 1);
  *json = Json::accept(value) ? Document::parse(value, std::string(keys)).json : Json(value);
  return *this = of(std::move(changed));
}

Setting Config::root() const { return {document_, &document_->json, ""}; }

}  // namespace stoker
