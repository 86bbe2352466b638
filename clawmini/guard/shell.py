"""Every program that a piece of shell text would run, as far as the text itself tells.

tree-sitter-bash finds the commands. Their words are read from the text, because the grammar splits and joins some of
them where bash does not, and overlooks some substitutions, without reporting an error.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from clawmini.core import limits
from clawmini.guard import words, wrappers
from clawmini.guard.words import UNKNOWN
from clawmini.guard.wrappers import Argv

_BASH = Language(tree_sitter_bash.language())
_CHUNK_BYTES = 256
_READS = 6 * limits.COMMAND_BYTES // _CHUNK_BYTES

_COMMANDS = ("command", "declaration_command", "unset_command")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_EXPANSIONS = ("simple_expansion", "expansion", "command_substitution", "process_substitution", "arithmetic_expansion")
_ASSIGNING = ("variable_assignment", "for_statement")
_UNEXAMINED = ("expansion", "regex", "extglob_pattern", "word", "string_content")

# The grammar misreads escapes, takes more for white space than bash does, and is not safe with all of Unicode.
_MISREAD = re.compile(r"(<<-?[ \t]*\\\w)|\\[^'\n]|[^\t\n -~]")
_SUBSTITUTION = re.compile(r"\\.|`(?P<quoted>(?:\\.|[^`\\])*)`|(?P<start>`|\$(?:\\\n)*\()", re.DOTALL)
_ESCAPE = re.compile(r"\\([$`\\])")
_NOT_A_NAME = re.compile(rf"[*?{UNKNOWN}]|\[.+\]")
_NO_WRITE = re.compile(r"\d*(?:<(?!>)|(?:>&(?:\d+|-)|&?>>? */dev/null)(?!\S))")
_DESCRIPTOR = re.compile(r"\d+|\{\w+\}")


@dataclass
class Reading:
    """Each invocation's program is without its path. A wrapper is an invocation, and so is what it runs.

    UNKNOWN marks what only the run can tell. Unless it `is_clean`, some text could not be read, and may run anything.
    `paths` has each invocation's program as it was written. `does_more` is for what no invocation shows: setting a
    variable, or writing to a file. `unread` is the whole text, if it is not clean.
    """

    invocations: list[Argv] = field(default_factory=list)
    is_clean: bool = True
    paths: list[str] = field(default_factory=list)
    does_more: bool = False
    unread: str = ""


class _Unreadable(Exception):
    pass


class _TooMuch(Exception):
    pass


class _Piece(NamedTuple):
    """A part of a simple command. One that is no `word` starts a redirection, which may feed it `stdin`."""

    start: int
    end: int
    word: Node | None = None
    stdin: str | None = None


def read(command: str) -> Reading:
    reader, command = _Reader(), command.encode(errors="replace").decode()
    try:
        reader.text(command, depth=0)
    except _TooMuch:
        reader.reading.is_clean = False
    reader.reading.unread = "" if reader.reading.is_clean else command
    return reader.reading


class _Reader:
    """One command with all that is nested in it, under one budget."""

    def __init__(self) -> None:
        self.reading = Reading()
        self._parser = Parser(_BASH)
        self._parts = limits.COMMAND_PARTS
        self._bytes = limits.COMMAND_BYTES
        self._reads = _READS

    def spend(self, parts: int = 1) -> None:
        self._parts -= parts
        if min(self._parts, self._bytes, self._reads) < 0:
            raise _TooMuch

    def _parse(self, text: str) -> Node | None:
        """The grammar is given ASCII of the same length, so its offsets hold for the text."""
        self._bytes -= len(text)
        self.spend(1 + text.count("|"))  # The grammar needs kilobytes for each step of a pipeline.
        masked = _MISREAD.sub(lambda found: found[1] or "." * len(found[0]), text).encode() + b"\n"

        def chunk(offset: int, _: object) -> bytes:
            self._reads -= 1  # Some text makes the grammar go back again and again. It is then told that it has ended.
            return masked[offset : offset + _CHUNK_BYTES] if self._reads >= 0 else b""

        root = self._parser.parse(chunk).root_node
        self.spend()
        return None if root.has_error or "\0" in text else root

    def text(self, text: str, depth: int, stdin: str = UNKNOWN) -> None:
        text = text.replace(UNKNOWN, "${_}")
        root = self._parse(text) if depth <= limits.COMMAND_DEPTH else None
        try:
            if root is None:
                raise _Unreadable
            _Script(self, text, depth, stdin).walk(root)
        except _Unreadable:
            self.reading.is_clean = False

    def substitutions(self, text: str, depth: int) -> None:
        """Read the substitutions in text that is otherwise no code, such as a here-document."""
        at = 0
        while found := _SUBSTITUTION.search(text, at):
            at = found.end()
            if found["quoted"]:
                self.text(_ESCAPE.sub(r"\1", found["quoted"]), depth + 1)
            elif found["start"]:
                start = at
                while (at := text.find(")", at) + 1) and not self._parse(f"_=$({text[start:at]}"):
                    pass
                if not at or found[0] == "`":
                    raise _Unreadable
                self.text(f"_=$({text[start:at]}", depth + 1)

    def invocation(self, argv: Argv, depth: int, stdin: str) -> None:
        self.spend(len(argv))
        leading = (word in wrappers.KEYWORDS or wrappers.ASSIGNMENT.match(word) for word in argv)
        argv = argv[next((at for at, is_leading in enumerate(leading) if not is_leading), len(argv)) :]
        if not argv:
            return
        if depth > limits.COMMAND_DEPTH:
            self.reading.is_clean = False
            return
        self.reading.paths.append(argv[0])
        program = argv[0].rpartition("/")[2]
        argv = (UNKNOWN if _NOT_A_NAME.search(program[:4096]) else program, *argv[1:])
        self.reading.invocations.append(argv)
        for inner in wrappers.run_by(argv, stdin):
            if isinstance(inner, tuple):
                self.invocation(inner, depth + 1, stdin)
            elif inner:
                self.text(inner, depth + 1, UNKNOWN if inner == stdin else stdin)


class _Script:
    """One text that has been parsed."""

    def __init__(self, reader: _Reader, text: str, depth: int, stdin: str) -> None:
        self._reader = reader
        self._text = text
        self._depth = depth
        self._stdin = stdin
        self._printed = UNKNOWN

    def _of(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]

    def walk(self, root: Node) -> None:
        redirects: dict[int, list[Node]] = {}
        waiting = [root]
        while waiting:
            node = waiting.pop()
            self._reader.spend()
            children = node.children
            if node.type == "redirected_statement":
                # The grammar hangs them on a whole pipeline or list, with the words that follow them.
                owner = self._last_command(node)
                redirects[owner.id] = [c for c in children if c.type in _REDIRECTS] + redirects.get(owner.id, [])
            if node.type in _COMMANDS or node.id in redirects:
                self._commands([*(children if node.type in _COMMANDS else ()), *redirects.pop(node.id, ())])
            if node.type in _ASSIGNING or (node.type == "file_redirect" and not _NO_WRITE.match(self._of(node))):
                self._reader.reading.does_more = True
            if node.type == "test_command":
                self._reader.invocation((children[0].type, UNKNOWN), self._depth, UNKNOWN)
            elif node.type == "comment":
                before = self._text[max(0, node.start_byte - 200) : node.start_byte].replace("\\\n", "")
                if before[-1:] not in " \t\n;&|()":
                    raise _Unreadable
            elif node.type == "heredoc_redirect":
                body, is_quoted = self._here_document(node)
                self._reader.substitutions("" if is_quoted else body, self._depth)
                children = [child for child in children if child.type != "heredoc_body"]
            elif node.type in _UNEXAMINED or (node.type == "command_substitution" and children[0].type != "$("):
                self._reader.substitutions(self._of(node), self._depth)
                continue
            waiting += reversed(children)

    def _last_command(self, statement: Node) -> Node:
        node: Node | None = statement
        while node and node.type in ("redirected_statement", "pipeline", "list", "negated_command"):
            self._reader.spend()
            node = node.child_by_field_name("body") if node.type == "redirected_statement" else node.children[-1]
        return node or statement

    def _here_document(self, redirect: Node) -> tuple[str, bool]:
        """Its text, and whether that is taken as it is. The grammar must have ended it where bash does."""
        parts = {child.type: child for child in redirect.children}
        written, end = self._of(parts["heredoc_start"]), parts["heredoc_end"]
        start = self._text.rfind("\n", 0, parts.get("heredoc_body", end).start_byte) + 1
        delimiter, indent = words.unquote(written), "\t*" if "<<-" in parts else ""
        closing = re.compile(rf"^{indent}{re.escape(delimiter)}(?=$|\))", re.MULTILINE).search(self._text, start)
        if closing is None or closing.end() != end.end_byte:
            raise _Unreadable
        return self._text[start : closing.start()], delimiter != written

    def _with_unknowns(self, word: Node) -> str:
        parts, at, waiting = [], word.start_byte, [word]
        while waiting:
            node = waiting.pop()
            if node.type in _EXPANSIONS:
                # Inside quotes, the grammar counts the space before an expansion as a part of it.
                written = self._of(node)
                parts += [self._text[at : node.end_byte - len(written.lstrip())], UNKNOWN]
                at = node.end_byte
            else:
                waiting += reversed(node.children)
        return "".join(parts) + self._text[at : word.end_byte]

    def _pieces(self, nodes: list[Node]) -> Iterator[_Piece]:
        for node in nodes:
            if node.type == "heredoc_redirect":
                body, is_quoted = self._here_document(node)
                end = next(child.end_byte for child in node.children if child.type == "heredoc_start")
                yield _Piece(node.start_byte, end, stdin=body if is_quoted else _ESCAPE.sub(r"\1", body))
                rest = [*node.children_by_field_name("argument"), *node.children_by_field_name("redirect")]
                yield from self._pieces(sorted(rest, key=lambda child: child.start_byte))
            elif node.type in _REDIRECTS:
                operator, *rest = (child for child in node.children if child.type != "file_descriptor")
                target = operator if operator.type.endswith("-") or not rest else rest.pop(0)
                stdin = words.unquote(self._with_unknowns(target)) if operator.type == "<<<" else None
                yield _Piece(node.start_byte, target.end_byte, stdin=stdin)
                yield from self._pieces(rest)
            elif node.type not in ("comment", "subshell"):
                yield _Piece(node.start_byte, node.end_byte, node)

    def _commands(self, nodes: list[Node]) -> None:
        """What the grammar takes for one command. It is several where the grammar has run over the end of a line."""
        pieces = list(self._pieces(nodes))
        self._reader.spend(len(pieces))
        first = pieces[0].start
        is_piped = self._text[max(0, first - 200) : first].rstrip(" \t\n\\").endswith("|")
        stdin = self._printed if is_piped else self._stdin
        written: list[str] = []
        before = None
        for piece in pieces:
            source = self._with_unknowns(piece.word) if piece.word else ""
            gap = self._text[before.end : piece.start].replace("\\\n", "") if before else " "
            if "\n" in gap or source.startswith("\n"):
                self._command(written, stdin)
                written, stdin, source, gap = [], self._stdin, source.lstrip(), " "
            if piece.word is None:
                if not gap and before and before.word and _DESCRIPTOR.fullmatch(written[-1]):
                    written.pop()
                stdin = stdin if piece.stdin is None else piece.stdin
            elif gap:
                written.append(source)
            elif before and before.word:
                written[-1] += source
            else:  # More of the name of a redirection's file.
                piece = piece._replace(word=None)
            before = piece
        self._command(written, stdin)

    def _command(self, written: list[str], stdin: str) -> None:
        argv: list[str] = []
        for word in written:
            is_leading_assignment = not argv and wrappers.ASSIGNMENT.match(word)
            for steps, argument in enumerate(() if is_leading_assignment else words.expand(word)):
                self._reader.spend(1 + (len(word) // 16 if steps else 0))
                argv += [] if argument is None else [argument]
        self._reader.invocation(tuple(argv), self._depth, stdin)
        self._printed = UNKNOWN
        if argv == ["cat"]:
            self._printed = stdin
        elif argv[:1] == ["echo"] and not "".join(argv[1:2]).startswith("-"):
            self._printed = " ".join(argv[1:])
