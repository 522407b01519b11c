target_sources(
  stoker_media PRIVATE
  contact_sheet.cpp
  encoded_image.cpp
  geometry.cpp
  image_pass.cpp
  images.cpp
  jpeg.cpp
  png.cpp
  render.cpp
)
