"""Editing an XMP packet through a DOM, which preserves its prefixes, comments and unknown data.

RDF/XML writes a structure's fields as attributes or as elements, of the property itself or of an
`rdf:Description` in it. The readers here accept all four forms.
"""

from collections.abc import Mapping
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.dom.minidom import Element, Text

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
}
EMPTY_PACKET = (
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}"/></x:xmpmeta>'
)


class XmpDocument:
    """A parsed packet, or an empty one. Invalid `data` raises `ExpatError` or `ValueError`."""

    def __init__(self, data: bytes | None) -> None:
        self._document = minidom.parseString(data or EMPTY_PACKET)
        roots = self._document.getElementsByTagNameNS(*_expand_name("rdf:RDF"))
        if len(roots) != 1 or self._document.doctype is not None:
            raise ValueError("XMP has one rdf:RDF element and no DOCTYPE")
        self._root, self.is_modified = roots[0], False

    def to_bytes(self) -> bytes:
        """Serialize as UTF-8. A parser would convert a literal carriage return to a line feed."""
        return self._document.toxml("utf-8").replace(b"\r", b"&#13;")

    def find_property(self, name: str) -> Element | None:
        """Return the top-level property `name`."""
        descriptions = find_children(self._root, "rdf:Description")
        return next((item for parent in descriptions for item in find_children(parent, name)), None)

    def append_description(self) -> Element:
        """Append an `rdf:Description` about the same resource as the existing ones."""
        about = _expand_name("rdf:about")
        subjects = [e.getAttributeNS(*about) for e in find_children(self._root, "rdf:Description")]
        description = self.append_element(self._root, "rdf:Description")
        description.setAttributeNS(about[0], "rdf:about", max(subjects, default=""))
        for prefix in NAMESPACES:
            _declare_prefix(description, prefix)
        return description

    def append_element(self, parent: Element, name: str, text: str = "") -> Element:
        """Append an element with the content `text`."""
        element = self._document.createElementNS(_expand_name(name)[0], name)
        parent.appendChild(element)
        _declare_prefix(element, name.partition(":")[0])
        if text:
            element.appendChild(self._document.createTextNode(text))
        self.is_modified = True
        return element

    def append_struct(
        self, parent: Element, name: str, fields: Mapping[str, str] | None = None
    ) -> Element:
        """Append a structure with text `fields`."""
        struct = self.append_element(parent, name)
        _declare_prefix(struct, "rdf")
        struct.setAttributeNS(NAMESPACES["rdf"], "rdf:parseType", "Resource")
        for field_name, text in (fields or {}).items():
            self.append_element(struct, field_name, text)
        return struct

    def set_field(self, struct: Element, name: str, text: str = "") -> Element:
        """Add a field to a structure in any form, replacing one of the same name."""
        parent = _get_field_parent(struct)
        if parent is struct and not struct.hasAttributeNS(*_expand_name("rdf:parseType")):
            parent = self._move_fields_to_description(struct)
        if parent.hasAttributeNS(*_expand_name(name)):
            parent.removeAttributeNS(*_expand_name(name))
        for element in find_children(parent, name):
            parent.removeChild(element)
        return self.append_element(parent, name, text)

    def _move_fields_to_description(self, struct: Element) -> Element:
        """RDF forbids child elements in a property whose fields are its attributes."""
        children = list(struct.childNodes)
        description = self.append_element(struct, "rdf:Description")
        for child in children:
            description.appendChild(child)
        for attribute in list(struct.attributes.values()):
            if attribute.namespaceURI != XMLNS_NAMESPACE:
                description.setAttributeNS(attribute.namespaceURI, attribute.name, attribute.value)
                struct.removeAttribute(attribute.name)
        return description


def find_children(parent: Element, name: str) -> list[Element]:
    """Return the child elements called `name`, whichever prefix the document uses."""
    return [
        child
        for child in parent.childNodes
        if isinstance(child, Element)
        and (child.namespaceURI, child.localName) == _expand_name(name)
    ]


def find_field(struct: Element, name: str) -> Element | None:
    """Return the field `name` of a structure, if it is an element."""
    return next(iter(find_children(_get_field_parent(struct), name)), None)


def get_field_text(struct: Element, name: str) -> str:
    """Return the text of the field `name` of a structure; empty if there is none."""
    if (element := find_field(struct, name)) is None:
        return _get_field_parent(struct).getAttributeNS(*_expand_name(name)).strip()
    nodes = (node for e in [element, *element.getElementsByTagName("*")] for node in e.childNodes)
    return "".join(node.data for node in nodes if isinstance(node, Text)).strip()


def _get_field_parent(struct: Element) -> Element:
    return next(iter(find_children(struct, "rdf:Description")), struct)


def _declare_prefix(element: Element, prefix: str) -> None:
    """Bind `prefix` on `element`, unless the binding in scope is the expected one."""
    attribute = f"xmlns:{prefix}"
    scope: object = element
    while isinstance(scope, Element) and not scope.hasAttribute(attribute):
        scope = scope.parentNode
    if not isinstance(scope, Element) or scope.getAttribute(attribute) != NAMESPACES[prefix]:
        element.setAttributeNS(XMLNS_NAMESPACE, attribute, NAMESPACES[prefix])


def _expand_name(name: str) -> tuple[str, str]:
    prefix, _, local_name = name.partition(":")
    return NAMESPACES[prefix], local_name
