target_sources(
  stoker_core PRIVATE
  config.cpp
  document.cpp
  setting.cpp
  suggestion.cpp
)
