"""Parses STEM.html, STEM.xml and STEM.md, and says whether `<blink>` became markup."""

import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags: set[str] = set()
        self.text = ""
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.tags.add(tag)

    def handle_data(self, data: str) -> None:
        self.text += data


def tell(name: str, tags: set[str], text: str) -> None:
    element = "an element" if tags & {"blink", "em"} else "no such element"
    wanted = ["<blink>|*x*", "</pre><blink>", "]]> &amp;", "# <blink>"]
    state = "there" if all(part in text for part in wanted) else "missing"
    print(f"{name}: {element}, and the text is {state}")


def main(stem: str) -> None:
    markdown = MarkdownIt().enable("table").render(Path(f"{stem}.md").read_text())
    for name, page in ("html", Page(Path(f"{stem}.html").read_text())), ("md", Page(markdown)):
        tell(name, page.tags, page.text)
    junit = ElementTree.parse(f"{stem}.xml").getroot()
    tell("xml", {element.tag for element in junit.iter()}, "".join(junit.itertext()))
    print("junit: {tests} tests, {failures} failed, {errors} errors".format(**junit.attrib))


if __name__ == "__main__":
    main(sys.argv[1])
