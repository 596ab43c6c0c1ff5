import re


def snippets(page):
    """A page's Python blocks, as one program."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))
