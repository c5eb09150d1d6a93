"""The names of attributes, which HTCondor reads in any letter case."""

MAX_NAME_LENGTH = 255


def custom_name(name: str) -> str:
    """The one spelling of a name that the catalog lacks. The engines would read a dot as one more level."""
    return name.lower().replace(".", "_").strip() or "_"
