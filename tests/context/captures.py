import re


def parts_in(report):
    return {part: int(size) for part, size in re.findall(r'data-part="(.+?)" data-bytes="(\d+)"', report)}


class Capture:
    """A chat's last one."""

    def __init__(self, claw, chat):
        self.folder = claw.workspace.captures / chat
        self.request = (self.folder / "latest-request.json").read_bytes()
        self.instructions = (self.folder / "last-instructions.txt").read_text()
        self.report = (self.folder / "context-report.html").read_text()
        self.parts = parts_in(self.report)
