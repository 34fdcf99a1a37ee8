"""Parsing XML from outside, with errors that quote nothing."""

from lxml import etree

from careveil.errors import InputError, TooLargeError

MAX_XML_BYTES = 32 * 2**20
"""A tree takes about ten times the memory of its text."""


def parse_xml(content: bytes) -> etree._Element:
    """Entities are never expanded, nothing is fetched, and the parser stops at 256 levels."""
    if len(content) > MAX_XML_BYTES:
        raise TooLargeError(f"an XML document may have at most {MAX_XML_BYTES >> 20} MB; split it")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise TooLargeError("XML may be nested at most 256 deep") from None
        raise InputError(f"the XML is malformed at line {error.position[0]}, column {error.position[1]}") from None
    if root.getroottree().docinfo.internalDTD is not None:
        raise InputError("XML with a DOCTYPE is not read")
    return root
