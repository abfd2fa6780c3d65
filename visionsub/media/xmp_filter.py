"""Reduction of an XMP packet to its credits, captions and dates, by an allow-list."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "cc": "http://creativecommons.org/ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
}
ALLOWED_NAMES = {
    "cc": "attributionName attributionURL license morePermissions",
    "dc": "contributor creator date description publisher rights source subject title",
    "exif": "DateTimeDigitized DateTimeOriginal",
    "Iptc4xmpCore": "AltTextAccessibility CreatorContactInfo",
    "Iptc4xmpExt": "DigitalSourceType",
    "photoshop": "AuthorsPosition CaptionWriter Credit DateCreated Headline Instructions Source",
    "plus": "CopyrightOwner DataMining ImageCreator ImageSupplier Licensor",
    "tiff": "Artist Copyright DateTime ImageDescription Make Model",
    "xmp": "CreateDate Label MetadataDate ModifyDate Rating",
    "xmpRights": "Certificate Marked Owner UsageTerms WebStatement",
}
# The fields of the allowed structures, and the RDF syntax around values.
FIELD_PREFIXES = ("rdf:", "xml:", "Iptc4xmpCore:Ci", "plus:")
MAX_NESTING_DEPTH = 8  # a list of structures has 4
PACKET_TEMPLATE = (
    '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">{}</x:xmpmeta><?xpacket end="w"?>'
)

_PREFIXES = {uri: prefix for prefix, uri in NAMESPACES.items()}
_ALLOWED_PROPERTIES = {
    f"{prefix}:{name}" for prefix, names in ALLOWED_NAMES.items() for name in names.split()
}


def filter_xmp(packet: bytes) -> bytes | None:
    """Return a packet with only the allowed properties; None if it has none or is malformed."""
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
    except ElementTree.ParseError, LookupError, ValueError:  # the last two: an unknown encoding
        return None
    declarations = {f"xmlns:{prefix}": uri for prefix, uri in NAMESPACES.items() if prefix != "xml"}
    rdf = Element("rdf:RDF", declarations)
    target = SubElement(rdf, "rdf:Description", {"rdf:about": ""})
    source_rdf = next(root.iter(f"{{{NAMESPACES['rdf']}}}RDF"), Element(""))
    for description in source_rdf:
        for key, value in description.items():  # the abbreviated form of a simple property
            if (name := _get_prefixed_name(key)) in _ALLOWED_PROPERTIES:
                SubElement(target, name).text = value
        for element in description:
            if _get_prefixed_name(element.tag) in _ALLOWED_PROPERTIES:
                _copy_element(element, target, MAX_NESTING_DEPTH)
    if not len(target):
        return None
    return PACKET_TEMPLATE.format(ElementTree.tostring(rdf, "unicode")).encode()


def _copy_element(element: Element, parent: Element, max_depth: int) -> None:
    copy = SubElement(parent, _get_prefixed_name(element.tag))
    copy.text = element.text
    for key, value in element.items():
        if (name := _get_prefixed_name(key)).startswith(FIELD_PREFIXES):
            copy.set(name, value)
    for child in element:
        if max_depth and _get_prefixed_name(child.tag).startswith(FIELD_PREFIXES):
            _copy_element(child, copy, max_depth - 1)


def _get_prefixed_name(expanded_name: str) -> str:
    """Convert "{uri}name" to "prefix:name"; the prefix of an unknown namespace is empty."""
    uri, _, name = expanded_name.removeprefix("{").rpartition("}")
    return f"{_PREFIXES.get(uri, '')}:{name}"
