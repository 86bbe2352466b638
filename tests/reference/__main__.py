"""Write the reference and the schemas, and add to the list of the public surface."""

import sys
import tempfile
from pathlib import Path

from tests.reference import generated, outputs, surface
from tests.support import warm_start
from tests.support.installation import Installation

for path, text in generated.files().items():
    path.write_text(text)
with tempfile.TemporaryDirectory(prefix="reference-") as folder:
    claw = Installation(Path(folder))
    try:
        now = surface.of_the_code() | outputs.surface(claw.init().up())
    finally:
        claw.close()
        warm_start.close()
before = surface.listed()
surface.FILE.write_text(surface.extended(before, now))
if gone := surface.lacking(before, now):
    sys.exit("\n".join(["These are public, and are gone. Put them back:", *gone]))
