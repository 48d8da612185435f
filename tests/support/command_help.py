"""What the command's help says that it has."""

import re


def verbs(cli):
    listing = cli("--help").stdout.partition("Usage:")[2]
    return re.findall(r"^  ([a-z]+) ", listing, flags=re.MULTILINE)


def options(cli, verb):
    terms = re.findall(r"^ {2,6}(-\S+(?: \S+)*)", cli(verb, "--help").stdout, flags=re.MULTILINE)
    return set(re.findall(r"(?<![\w-])--?[a-z][-a-z]*", " ".join(terms)))


def long_options(cli, verb):
    return {option for option in options(cli, verb) if option.startswith("--")}
