"""Showing other people's text so that it can neither hide anything nor drive a terminal."""

import re

# Controls but for tab and newline, the marks that change direction, and halves of surrogate pairs.
_DANGEROUS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]",
)
# These count as printable, and show as nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_BARE_WORD = re.compile(r"[\w@%+=:,./{}-]+")
_BRACE_EXPANSION = re.compile(r",|\.\.")
_NAMED = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def _escape(character: str) -> str:
    code = ord(character)
    if character in _NAMED:
        return _NAMED[character]
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _shows(text: str) -> bool:
    return text.isprintable() and not _BLANK.search(text)


def shows_whole(lines: str) -> bool:
    """Whether every character shows, as itself or as a tab or a new line."""
    return _shows(lines.replace("\n", "").replace("\t", ""))


def harmless(text: str) -> str:
    """For prose: spell out what a terminal would obey, and leave the rest."""
    return _DANGEROUS.sub(lambda found: _escape(found[0]), text.replace("\r\n", "\n"))


def as_comments(text: str) -> str:
    """For words of ours to an agent, which may run its message as a shell command."""
    return "\n".join(f"# {line}".rstrip() for line in harmless(text).splitlines())


def visible(text: str) -> str:
    """For one line that somebody must judge: spell out every character that does not show."""
    return text if _shows(text) else "".join(c if _shows(c) else _escape(c) for c in text)


def quote(word: str) -> str:
    """One argument on one line, as bash would read it back."""
    if not _shows(word):
        return "$'" + visible(word.replace("\\", "\\\\").replace("'", "\\'")) + "'"
    if _BARE_WORD.fullmatch(word) and not _BRACE_EXPANSION.search(word.partition("{")[2].rpartition("}")[0]):
        return word
    if "'" in word and not re.search(r'["$`\\!]', word):
        return f'"{word}"'
    return "'" + word.replace("'", "'\\''") + "'"


def command_line(words: list[str] | tuple[str, ...]) -> str:
    return " ".join(map(quote, words))


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def safe_file_name(name: str) -> str:
    """A last path component with nothing in it that a shell or an option parser would act on."""
    cleaned = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", name)[-1][-200:]).lstrip("-")
    while len(cleaned.encode()) > 200:
        cleaned = cleaned[1:].lstrip("-")
    return cleaned if cleaned.strip(".") else "file"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def size(byte_count: int) -> str:
    for unit, factor in (("MiB", 1 << 20), ("KiB", 1 << 10)):
        if byte_count >= factor:
            return f"{byte_count / factor:.1f}".removesuffix(".0") + f" {unit}"
    return count(byte_count, "byte")


def duration(seconds: float) -> str:
    for noun, factor in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= factor and seconds % factor == 0:
            return count(int(seconds // factor), noun)
    return f"{seconds:g} s"
