"""Reads a zip from many threads. It needs only the standard library, so any Python can run it."""

import random
import struct
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

from scenepipe.core.errors import PictureError
from scenepipe.images.source import open_source

TIME_STAMP = struct.pack("<HHBI", 0x5455, 5, 1, 0)  # `zip -r` gives every entry this extra field.


def main(path):
    files = {f"写真/{number}.jpg": random.Random(number).randbytes(300) for number in range(5000)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)
            entry.extra = TIME_STAMP
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    source = open_source(path)

    def is_whole(name):
        try:
            return source.read(name) == files[name]
        except PictureError:
            return False

    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(8) as pool:
        print(f"{sum(pool.map(is_whole, source.files))} of {len(files)} files are whole.")


if __name__ == "__main__":
    main(sys.argv[1])
