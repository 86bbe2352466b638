"""`clawmini completion`."""

import click
from click.shell_completion import get_completion_class


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a script that makes a shell complete commands and ids.

    \b
    bash  eval "$(clawmini completion bash)"    in ~/.bashrc
    zsh   eval "$(clawmini completion zsh)"     in ~/.zshrc
    fish  clawmini completion fish | source     in ~/.config/fish/config.fish
    """
    kind = get_completion_class(shell)
    assert kind is not None
    click.echo(kind(context.find_root().command, {}, "clawmini", "_CLAWMINI_COMPLETE").source())
