"""Searching a STAC catalogue and reading its assets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from lucflow.core.errors import SourceError
from lucflow.geo.sources import network

try:
    import planetary_computer
    from pystac import Item, STACError
    from pystac_client import Client
    from pystac_client.exceptions import APIError
    from pystac_client.stac_api_io import StacApiIO
except ImportError as error:
    raise SourceError(
        'stac: sources need an extra. In the checkout: pip install ".[stac]"'
    ) from error

_SIGNING_HOST = "planetarycomputer.microsoft.com"


@dataclass(frozen=True)
class Attribution:
    """The origin and licence of fetched data."""

    catalog: str
    collection: str
    license: str
    license_links: list[str]
    providers: list[str]
    items: list[str]
    skipped: dict[str, str]  # the error message of each corrupt item, by item ID


@dataclass(frozen=True)
class Catalog:
    """A STAC API client that retries failed requests."""

    url: str

    def _call_with_retries[T](self, description: str, attempt: Callable[[list[str]], T]) -> T:
        return network.call_with_retries(
            f"{description} at {self.url}", attempt, extra_errors=(APIError, STACError)
        )

    def _open_client(self) -> Client:
        # `open` would reset a timeout that is set only on `stac_io`.
        return Client.open(
            self.url, stac_io=StacApiIO(max_retries=0), timeout=network.TIMEOUT_SECONDS
        )

    def get_collection(self, name: str) -> Any:
        """Return the collection `name`, or None if the catalogue responds with status 404."""

        def request_collection(_: list[str]) -> Any:
            client = self._open_client()
            try:
                return client.get_collection(name)
            except APIError as error:
                if getattr(error, "status_code", None) != 404:
                    raise
                return None

        return self._call_with_retries(f"Looking up {name}", request_collection)

    def build_attribution(
        self, collection: Any, items: list[Item], skipped: dict[str, str]
    ) -> Attribution:
        return Attribution(
            catalog=self.url,
            collection=collection.id,
            license=collection.license,
            license_links=[link.href for link in collection.links if link.rel == "license"],
            providers=[provider.name for provider in collection.providers or []],
            items=[item.id for item in items],
            skipped=skipped,
        )

    def _query_items(self, collection: str, **query: Any) -> list[Item]:
        items = list(self._open_client().search(collections=[collection], **query).items())
        for item in items:
            item.collection_id = collection
        return items

    def search_items(
        self, collection: str, bbox: tuple[float, ...], date_range: str | None
    ) -> list[Item]:
        """Return the items in `bbox` (west, south, east, north in degrees), sorted by ID.

        A box that crosses the antimeridian is split in two, because some servers reject it.
        """
        west, south, east, north = bbox
        west, east = _wrap_longitude(west), _wrap_longitude(east)
        longitude_ranges = [(west, east)] if west <= east else [(west, 180), (-180, east)]

        def request_items(_: list[str]) -> dict[str, Item]:
            return {
                item.id: item
                for left, right in longitude_ranges
                for item in self._query_items(
                    collection, bbox=(left, south, right, north), datetime=date_range
                )
            }

        items_by_id = self._call_with_retries(f"Searching {collection}", request_items)
        return [item for _, item in sorted(items_by_id.items())]

    def _sign_url(self, url: str) -> str:
        """Only the Planetary Computer's own links go to its token service."""
        if urlsplit(self.url).hostname != _SIGNING_HOST:
            return url
        sign_url = partial(planetary_computer.sign, url)
        return str(network.call_with_timeout(sign_url, network.TIMEOUT_SECONDS))

    def read_item[T](self, item: Item, reader: Callable[[Callable[[str], str]], T]) -> T:
        """Call `reader` with a function from an asset name to a freshly signed URL.

        After a failure `item` is requested again, in case its URLs have expired.
        """
        attempt_counter = count()

        def read_assets(urls: list[str]) -> T:
            is_retry = next(attempt_counter) > 0
            refreshed_items = (
                self._query_items(str(item.collection_id), ids=[item.id]) if is_retry else []
            )
            assets = next(iter(refreshed_items), item).assets

            def get_asset_url(asset: str) -> str:
                if asset not in assets:
                    raise SourceError(
                        f"{item.id} has no asset '{asset}', but {', '.join(assets)}. "
                        "Name the right one in stac.collections."
                    )
                urls.clear()  # a signing failure must not mark the previous asset as corrupt
                urls.append(self._sign_url(str(assets[asset].get_absolute_href())))
                return urls[-1]

            return reader(get_asset_url)

        return self._call_with_retries(f"Reading {item.id}", read_assets)


def _wrap_longitude(longitude: float) -> float:
    if longitude > 180:
        return longitude - 360
    if longitude < -180:
        return longitude + 360
    return longitude
