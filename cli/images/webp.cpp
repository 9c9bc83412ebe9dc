#include <webp/demux.h>

#include <memory>

#include "images/formats.hpp"

namespace plait::cli {

/// The decoder of animations reads still images too.
StoredImage read_webp(std::string_view bytes) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  int width = 0, height = 0;
  if (WebPGetInfo(data.bytes, data.size, &width, &height) == 0) fail_as_damaged("its header cannot be read");
  StoredImage image(height, width);
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* pixels = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 || canvas.canvas_width != image.width ||
      canvas.canvas_height != image.height || WebPAnimDecoderGetNext(decoder.get(), &pixels, &time) == 0)
    fail_as_damaged("its pixels cannot be decoded");
  image.widen(pixels);
  WebPChunkIterator exif{};
  if (WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif) != 0)
    image.orientation = exif_orientation({exif.chunk.bytes, exif.chunk.size});
  WebPDemuxReleaseChunkIterator(&exif);
  return image;
}

}  // namespace plait::cli
