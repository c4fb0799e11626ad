"""The flags of `kubesched completion`."""

import argparse

EPILOG = """\
examples:
  source <(kubesched completion bash)        # in ~/.bashrc
  source <(kubesched completion zsh)         # in ~/.zshrc, after compinit
  kubesched completion fish | source         # in ~/.config/fish/config.fish

As a plugin of kubectl it needs no script but kubectl's own."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))
