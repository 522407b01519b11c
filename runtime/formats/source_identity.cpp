#include "runtime/formats/source_identity.hpp"

#include "runtime/base/error.hpp"
#include "runtime/formats/choose_files.hpp"
#include "runtime/formats/megatron.hpp"
#include "runtime/storage/string_source.hpp"

namespace stoker::detail {
namespace {

void identify_paths(const Setting& paths, const Setting& source, const Formats& formats,
                    Identity& identity) {
  for (const Setting& path : paths.items()) {
    const std::size_t root = root_of(path).size();
    const ChosenFiles chosen = choose_files(path, source, formats);
    for (std::size_t i = 0; i < chosen.files.size(); ++i) {
      if (chosen.formats[i] == "megatron") {
        const MegatronPair pair = megatron_pair(chosen.files[i]);
        identity.add_file(pair.values).add_file(pair.index);
      } else {
        // A link's own name counts too, as its folder may be its class.
        identity.add(chosen.files[i].substr(root)).add_file(chosen.files[i]);
      }
    }
    identity.add("");
  }
}

void identify_tensor(const Tensor& tensor, Identity& identity) {
  if (tensor.device().is_cuda()) return;
  identity.add(fmt::format("{} {}", to_string(RecordType{tensor.dtype(), tensor.shape()}),
                           std::hash<std::string_view>()(text_of(tensor))));
}

}  // namespace

std::string spelling(const Setting& value) {
  if (value.is_string()) return fmt::format("{}'{}", value.string().size(), value.string());
  if (value.is_number()) return to_string(value.scalar());
  std::string members;
  if (value.is_list()) {
    for (const Setting& item : value.items()) members += spelling(item) + ',';
    return '[' + members + ']';
  }
  if (value.is_object()) {
    for (const std::string& key : value.keys()) {
      members += fmt::format("{}'{}{},", key.size(), key, spelling(value[key]));
    }
    return '{' + members + '}';
  }
  try {
    return value.boolean() ? "true" : "false";
  } catch (const ConfigError&) {
    return "null";
  }
}

// What is wrong with the description is left for opening to report.
void identify_source(const Setting& source, const SourceNames& names, Identity& identity) {
  if (!source.is_object()) {
    return identify_paths(source, Config::parse("{}").root(), names.formats, identity);
  }
  if (const Setting format = source["format"]) {
    identity.add(std::to_string(stated_format(format, names.formats).second.version));
  }
  for (const std::string& key : source.keys()) {
    const Setting value = source[key];
    if (key == "cache" || key == "preload") continue;
    identity.add(key);
    if (key == "path") {
      identify_paths(value, source, names.formats, identity);
    } else if (key == "files") {
      for (const std::string& file : find_files(value)) identity.add(file).add_file(file);
    } else if (key == "offsets" || key == "lengths" || key == "shapes") {
      identify_source(value, names, identity);
    } else if (key == "inputs" || (key == "categories" && value.is_object())) {
      for (const std::string& name : value.keys()) {
        identify_source(value[name], names, identity.add(name));
      }
    } else if (key == "memory" && names.tensors.contains(value.string())) {
      identify_tensor(names.tensors.at(value.string()), identity);
    } else {
      identity.add(spelling(value));
    }
    identity.add("");
  }
}

}  // namespace stoker::detail
