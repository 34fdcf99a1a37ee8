"""Found by the gateway. The tables, and the library that reads them, are loaded only where a site has set them up."""

from careveil_gateway.intake.assembly import Enricher
from careveil_gateway.service import Gateway


def open_enricher(gateway: Gateway) -> Enricher | None:
    if gateway.settings.regions is None:
        return None
    from careveil_gateway.regions.figures import read_regions

    return read_regions(gateway.settings.regions, gateway.directory, gateway.catalogue).facts_about
