"""The tests of `!COMMAND` run a real zsh, which is installed as Redis is if the machine has none."""

from clawmini.sandbox.programs import Program

ZSH = Program(("zsh",), "zsh", ">=5.8")
