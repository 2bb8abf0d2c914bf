"""`jmsim schema`."""

import click


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of scenario and model files.

    With it an editor completes keys and marks mistakes. For the YAML language server, start the file with
    the line `# yaml-language-server: $schema=jmsim.schema.json`.

    \b
    Example:
      jmsim schema > jmsim.schema.json
    """
    from jmsim.api.schema import schema

    click.echo(schema(), nl=False)
