#include <cstdio>
// libjpeg's header needs the one above.
#include <jerror.h>
#include <jpeglib.h>

#include <memory>

#include "images/formats.hpp"

namespace plait::cli {
namespace {

[[noreturn]] void fail_in_jpeg(j_common_ptr decoder) {
  char message[JMSG_LENGTH_MAX];
  decoder->err->format_message(decoder, message);
  fail_as_damaged(message);
}

/// libjpeg only warns of lost pixels, and makes them grey. Its other warnings concern what cameras really
/// write.
void note_in_jpeg(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                    code == JWRN_MUST_RESYNC))
    fail_in_jpeg(decoder);
}

/// Adobe stores inks inverted, and so does everyone else.
void inks_to_light(std::vector<uint8_t>& pixels) {
  for (size_t at = 0; at < pixels.size(); at += 4) {
    for (size_t channel = 0; channel < 3; ++channel)
      pixels[at + channel] = (pixels[at + channel] * pixels[at + 3] + 127) / 255;
    pixels[at + 3] = 255;
  }
}

}  // namespace

StoredImage read_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = fail_in_jpeg;
  errors.emit_message = note_in_jpeg;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(
      &decoder, jpeg_destroy_decompress);
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&decoder, TRUE);

  StoredImage image(decoder.image_height, decoder.image_width);
  // XMP uses the same marker.
  for (auto* marker = decoder.marker_list; marker != nullptr && image.orientation == 1; marker = marker->next)
    image.orientation = exif_orientation({marker->data, marker->data_length});
  const bool has_inks = decoder.num_components == 4;
  decoder.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBA;
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> pixels(image.rgba.size());
  while (decoder.output_scanline < decoder.output_height) {
    uint8_t* row = &pixels[decoder.output_scanline * image.width * 4];
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  if (has_inks) inks_to_light(pixels);
  image.widen(pixels.data());
  return image;
}

}  // namespace plait::cli
