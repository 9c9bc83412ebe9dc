"""Replaces a hub id on the command line by the folder into which its files are downloaded."""

import os
import re

from plait._command.words import Words

# With an ending such as these, it is a file that is missing.
_HUB_ID = re.compile(
    r"(?!.*\.(onnx|np[yz]|pb|[ct]sv|jpe?g|png|webp|tiff?|bmp|gif|p[bgnp]m)$)\w[\w.-]*/[\w.-]+", re.I
)


def download_models(words: Words) -> None:
    places = [place for place, (flag, _) in enumerate(words.items) if flag is None]
    for place in places if words.command == "bench" else places[:1]:
        word = words.items[place][1] or ""
        if not _HUB_ID.fullmatch(word) or os.path.exists(word):
            continue
        from plait.text._choice import choose_any_model
        from plait.text._folder import open_folder

        folder, _ = open_folder(word)
        file = choose_any_model(folder, words.last("--file"))
        root = folder.fetched_root(file, ("config.json", "preprocessor_config.json"))
        words.items[place] = (None, str(root))
        # The folder may hold other graphs from earlier downloads.
        if len(places) == 1 or words.command != "bench":
            words.drop("--file")
            words.items.insert(0, ("--file", file))
            return
        words.items[place] = (None, str(root / file))
