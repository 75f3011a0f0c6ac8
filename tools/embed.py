#!/usr/bin/env python3
"""Turn files into C arrays: embed.py OUT.c OUT.h FILE...

`dir/app.js` becomes `embedded_app_js`, NUL-terminated, and `embedded_app_js_size`.
"""

import re
import sys
from pathlib import Path

BYTES_PER_LINE = 4000
ESCAPES = [f"\\{byte:03o}" for byte in range(256)]


def literal(data: bytes) -> str:
    lines = (data[i : i + BYTES_PER_LINE] for i in range(0, len(data) or 1, BYTES_PER_LINE))
    return "\n".join('"' + "".join(ESCAPES[byte] for byte in line) + '"' for line in lines)


def main(source_path: Path, header_path: Path, *files: Path) -> None:
    header = "#pragma once\n#include <stddef.h>\n"
    source = f'#include "{header_path.name}"\n'
    for file in files:
        name = "embedded_" + re.sub(r"\W", "_", file.name)
        data = file.read_bytes()
        header += f"extern const char {name}[];\nextern const size_t {name}_size;\n"
        source += f"_Alignas(8) const char {name}[] =\n{literal(data)};\n"
        source += f"const size_t {name}_size = {len(data)};\n"
    source_path.write_text(source)
    header_path.write_text(header)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
