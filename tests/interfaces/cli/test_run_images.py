"""plait run on images, with Pillow as the reference."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from graphs import DIGITS, identity

ANY_RGB = "float[1, 3, height, width]"


def picture(height=20, width=30):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


def planes(image):
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)[None] / 255


def tensor(plait, declared, name, *flags):
    """What the model is fed, and the preprocessing that is printed."""
    result = plait("run", plait.model(identity(declared)), "--input", name, "--output", "out.npz", *flags)
    return np.load("out.npz")["y"], result.stderr


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
@pytest.mark.parametrize(("channels", "wanted"), [(3, "RGB"), (1, "L")])
def test_an_image_takes_the_models_channels(plait, mode, channels, wanted):
    image = picture().convert(mode)
    image.save("a.png")
    found, _ = tensor(plait, f"float[1, {channels}, height, width]", "a.png")
    np.testing.assert_allclose(found, planes(image.convert(wanted)), atol=0.51 / 255)


def test_sixteen_bits_are_kept(plait):
    pixels = np.uint16([[0, 1, 300, 65535]])
    Image.fromarray(pixels).save("a.png")
    np.testing.assert_allclose(tensor(plait, "float[1, 1, 1, 4]", "a.png")[0][0, 0], pixels / 65535, 1e-6)


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_is_decoded(plait, progressive):
    picture().save("a.jpg", progressive=progressive, subsampling=0)
    np.testing.assert_allclose(tensor(plait, ANY_RGB, "a.jpg")[0], planes(Image.open("a.jpg")), atol=4 / 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_an_image_upright(plait, name, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    picture().save(name, exif=exif, subsampling=0)
    expected = planes(ImageOps.exif_transpose(Image.open(name)))
    np.testing.assert_allclose(tensor(plait, ANY_RGB, name)[0], expected, atol=4 / 255)


@pytest.mark.parametrize(
    ("size", "resized", "corner"), [((427, 640), (383, 256), (80, 16)), ((90, 70), (256, 329), (16, 52))]
)
def test_imagenet_preprocessing_is_torchvisions(plait, size, resized, corner):
    picture(*size).save("a.png")
    found, printed = tensor(plait, ANY_RGB, "a.png", "--preprocess", "imagenet")
    left, top = corner
    cropped = picture(*size).resize(resized, Image.Resampling.BILINEAR).crop((*corner, left + 224, top + 224))
    mean, deviation = np.reshape([0.485, 0.456, 0.406, 0.229, 0.224, 0.225], (2, 3, 1, 1))
    # Pillow rounds to 8 bits after each axis.
    np.testing.assert_allclose(found * deviation + mean, planes(cropped), atol=1.01 / 255)
    assert printed == (
        "x: RGB, shorter side to 256, centre crop 224x224, scaled to 0..1, "
        "mean 0.485,0.456,0.406, std 0.229,0.224,0.225, as NCHW\n"
    )


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
@pytest.mark.parametrize(("flags", "colour"), [([], "white"), (["--background", "#204060"], "#204060")])
def test_transparent_parts_show_the_background(plait, name, mode, flags, colour):
    image = picture().convert(mode)
    image.putalpha(picture(30, 20).convert("L").transpose(Image.Transpose.TRANSPOSE))
    image.save(name, lossless=True)
    found, printed = tensor(plait, ANY_RGB, name, *flags)
    expected = Image.alpha_composite(Image.new("RGBA", image.size, colour), image.convert("RGBA"))
    np.testing.assert_allclose(found, planes(expected.convert("RGB")), atol=1.01 / 255)
    assert f"{name}: its transparent parts are taken as {colour}" in printed


@pytest.mark.parametrize("name", ["seven.png", "seven.gif"])
def test_a_drawing_that_vanishes_stops_the_run_and_names_the_flag(plait, name):
    ink = Image.open(DIGITS / "sample.png")
    drawing = Image.new("RGBA", ink.size, "white")
    drawing.putalpha(ink if name.endswith("png") else ink.point(lambda level: 255 * (level > 100)))
    drawing.save(name)
    command = ["run", DIGITS / "digits.onnx", name, "--top", "1"]
    assert "give another with --background, such as black" in plait(*command, status=1).stderr
    assert plait.json(*command, "--background", "0,0,0")["top"][0]["index"] == 7


def test_a_jpeg_with_a_fill_byte_keeps_its_rotation(plait):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture().save("a.jpg", exif=exif)
    expected = planes(ImageOps.exif_transpose(Image.open("a.jpg")))
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes().replace(b"\xff\xe1", b"\xff\xff\xe1", 1))
    np.testing.assert_allclose(tensor(plait, ANY_RGB, "a.jpg")[0], expected, atol=4 / 255)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_inks_become_light(plait, name):
    picture().convert("CMYK").save(name)
    expected = planes(Image.open(name).convert("RGB"))
    np.testing.assert_allclose(tensor(plait, ANY_RGB, name)[0], expected, atol=4 / 255)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375", [2.2489, -2.0357, -0.9156]),
        ("--mean 123.675,116.28,103.53 --preprocess imagenet", [2.2489, -2.0357, -0.9156]),
        ("--mean 104,117,123 --bgr", [-53, -117, 132]),
        ("--std 255", [1, 0, 0.2]),
    ],
)
def test_values_that_can_only_be_for_bytes_are_taken_so(plait, flags, expected):
    Image.new("RGB", (1, 1), (255, 0, 51)).save("a.png")
    found, printed = tensor(plait, ANY_RGB, "a.png", *flags.split())
    np.testing.assert_allclose(found[0, :, 0, 0], expected, atol=1e-4)
    assert ", 0..255, " in printed


@pytest.mark.parametrize("flags", ["--mean 123 --std 0.229", "--mean 0.485 --std 58", "--background red"])
def test_flags_that_make_no_sense_are_refused(plait, flags):
    assert flags.split()[-2] in plait("run", "net.onnx", "a.png", *flags.split(), status=2).stderr


def test_mean_and_std_follow_the_order_of_the_channels(plait):
    Image.new("RGB", (1, 1), (255, 0, 51)).save("a.png")
    found, printed = tensor(plait, ANY_RGB, "a.png", "--bgr", "--mean", "0.1,0,0.5", "--std", "0.5")
    np.testing.assert_allclose(found.ravel(), [0.2, 0, 1], atol=1e-6)
    assert "BGR" in printed


def test_the_models_shape_and_type_decide_size_layout_and_scale(plait):
    picture().save("a.png")
    found, printed = tensor(plait, "uint8[1, 7, 9, 3]", "a.png")
    expected = np.int16(picture().resize((9, 7), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(found[0], expected, atol=1)
    assert printed == "x: RGB, resized to 7x9, 0..255, as NHWC\n"


@pytest.mark.parametrize("size", [(1, 1), (20, 30)])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.gif", "a.ppm", "a.webp", "a.tif"])
def test_an_image_is_read_whole_or_refused(plait, name, size):
    picture(*size).save(name, subsampling=0)
    expected = planes(Image.open(name).convert("RGB"))
    np.testing.assert_allclose(tensor(plait, ANY_RGB, name)[0], expected, atol=4 / 255)
    whole = Path(name).read_bytes()
    for length in (len(whole) // 2, len(whole) - 5):
        Path(name).write_bytes(whole[:length])
        assert f"plait: {name}: " in plait("run", "net.onnx", "--input", name, status=1).stderr


def test_a_pnm_of_sixteen_bits_is_refused_rather_than_misread(plait):
    Image.fromarray(np.uint16([[0, 300]])).save("a.pgm")
    result = plait("run", plait.model(identity(ANY_RGB)), "--input", "a.pgm", status=1)
    assert "a.pgm: it is a PNM image of 16 bits" in result.stderr


def test_a_bad_file_in_a_folder_is_reported_and_the_rest_run(plait):
    Path("photos").mkdir()
    for name in ("a.png", "d.png"):
        picture().save(f"photos/{name}")
    Path("photos/b.png").write_bytes(Path("photos/a.png").read_bytes()[:200])
    Path("photos/c.txt").write_text("notes")
    Path("photos/.hidden").write_text("")
    model = plait.model(identity(ANY_RGB))
    result = plait("run", model, "--input", "photos", "--output", "out.npz", "--json", status=1)
    files = [json.loads(line)["file"] for line in result.stdout.splitlines()]
    assert files == ["photos/a.png", "photos/d.png"]
    assert "photos/b.png: the image is damaged or cut short" in result.stderr
    assert "photos/c.txt: it is not an image" in result.stderr
    assert "hidden" not in result.stderr
    assert list(np.load("out.npz")) == ["a.png/y", "d.png/y"]


@pytest.mark.parametrize(
    ("declared", "flags", "message"),
    [
        ("int64[1, 128]", [], "input 'x' is int64[1, 128], but an image needs"),
        (ANY_RGB, ["--crop", "25"], "cannot crop 25x25 from an image of 20x30"),
        (ANY_RGB, ["--resize", "1000000x1000"], "passes the limit"),
    ],
)
def test_an_image_that_cannot_fit_says_why(plait, declared, flags, message):
    picture().save("a.png")
    result = plait("run", plait.model(identity(declared)), "--input", "a.png", *flags, status=1)
    assert message in result.stderr
