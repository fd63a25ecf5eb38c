"""Reads the viewer's pages as a browser without scripts would."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

_VOID_TAGS = {"br", "hr", "img", "input", "link", "meta"}


class Html(HTMLParser):
    """A parsed page or fragment, which can be queried with simple selectors."""

    def __init__(self, html):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(f"<root>{html}</root>")
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, {name: value or "" for name, value in attributes})
        if tag in _VOID_TAGS:
            self._builder.end(tag)

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)

    def all(self, selector):
        """Return the elements that match `tag`, `.class` or `tag.class`."""
        tag, *classes = selector.split(".")
        found = self.root.iter(tag or None)
        return [each for each in found if set(classes) <= set(each.get("class", "").split())]

    def texts(self, selector):
        """Return the text of each matching element, with its whitespace collapsed."""
        return [" ".join("".join(each.itertext()).split()) for each in self.all(selector)]

    def link(self, rel):
        """Return the address of the first link with this `rel`, or None."""
        return next((each.get("href") for each in self.all("a") if each.get("rel") == rel), None)


def visit(site, address, status=200):
    """Fetch a page, following redirects, assert its status, and return it parsed."""
    response = site.browser.get(address, follow_redirects=True)
    assert response.status_code == status, response.text
    return Html(response.text)
