// libtiff is opened at run time. Debian's links JBIG-KIT, which is under the GPL, and a wheel would have to
// carry both.
#include <dlfcn.h>
#include <sys/mman.h>
#include <tiffio.h>
#include <unistd.h>

#include <memory>

#include "images/formats.hpp"
#include "text.hpp"

namespace plait::cli {
namespace {

template <class Function>
Function* from_libtiff(const char* name) {
  static void* const library = dlopen("libtiff.so.6", RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  expect<UnsupportedError>(function != nullptr,
                           "it is a TIFF image, which needs libtiff.so.6: apt install libtiff6");
  return reinterpret_cast<Function*>(function);
}
#define LIBTIFF(name) from_libtiff<decltype(name)>(#name)

thread_local char tiff_error[200];

void note_tiff_error(const char* /*module*/, const char* format, va_list arguments) {
  std::vsnprintf(tiff_error, sizeof tiff_error, format, arguments);
}

}  // namespace

StoredImage read_tiff(std::string_view bytes) {
  LIBTIFF(TIFFSetWarningHandler)(nullptr);
  LIBTIFF(TIFFSetErrorHandler)(note_tiff_error);
  // The bytes may have come through a pipe, and libtiff seeks.
  const auto close_file = [](FILE* open) { std::fclose(open); };
  const std::unique_ptr<FILE, decltype(close_file)> file(fdopen(memfd_create("tiff", MFD_CLOEXEC), "w+"),
                                                         close_file);
  expect<Error>(file && std::fwrite(bytes.data(), bytes.size(), 1, file.get()) == 1 &&
                    std::fflush(file.get()) == 0 && lseek(fileno(file.get()), 0, SEEK_SET) == 0,
                "there is no memory for a copy of it");
  const std::unique_ptr<TIFF, decltype(&TIFFCleanup)> tiff(
      LIBTIFF(TIFFFdOpen)(fileno(file.get()), "TIFF", "r"), LIBTIFF(TIFFCleanup));
  if (!tiff) fail_as_damaged(tiff_error);
  char reason[1024];
  const bool is_readable = LIBTIFF(TIFFRGBAImageOK)(tiff.get(), reason) != 0;
  expect<UnsupportedError>(is_readable,
                           "it is a kind of TIFF that cannot be read as RGB ({}); save it as .npy",
                           is_readable ? "" : reason);

  uint32_t width = 0, height = 0;
  uint16_t orientation = 1;
  LIBTIFF(TIFFGetField)(tiff.get(), TIFFTAG_IMAGEWIDTH, &width);
  LIBTIFF(TIFFGetField)(tiff.get(), TIFFTAG_IMAGELENGTH, &height);
  LIBTIFF(TIFFGetField)(tiff.get(), TIFFTAG_ORIENTATION, &orientation);
  StoredImage image(height, width);
  image.orientation = orientation;
  // libtiff can flip but not transpose, so it is asked for the rows as they are stored.
  std::vector<uint32_t> pixels(image.height * image.width);
  if (LIBTIFF(TIFFReadRGBAImageOriented)(tiff.get(), width, height, pixels.data(), orientation, 1) == 0)
    fail_as_damaged(tiff_error);
  image.widen(reinterpret_cast<const uint8_t*>(pixels.data()));

  // It multiplies colours by their alpha, but leaves greys as they are stored.
  uint16_t samples = 1, extra_count = 0, *extras = nullptr;
  LIBTIFF(TIFFGetField)(tiff.get(), TIFFTAG_SAMPLESPERPIXEL, &samples);
  LIBTIFF(TIFFGetField)(tiff.get(), TIFFTAG_EXTRASAMPLES, &extra_count, &extras);
  image.is_premultiplied = samples > 2 || (extra_count > 0 && extras[0] == EXTRASAMPLE_ASSOCALPHA);
  return image;
}

}  // namespace plait::cli
