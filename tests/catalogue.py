"""A STAC API and its cloud-optimised GeoTIFFs on loopback, in the providers' formats."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

import rasterio
import shapely
from rasterio.warp import transform_bounds
from support import write_raster

PAGE_SIZE = 2
STALL_SECONDS = 3600
CONFORMANCE_CLASSES = [
    f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search", "collections")
]
COLLECTION_LICENCES = {
    "landsat-c2-l2": "proprietary",
    "io-lulc-annual-v02": "CC-BY-4.0",
    "cop-dem-glo-30": "proprietary",
    "cop-dem-glo-90": "proprietary",
    "nasadem": "proprietary",
    "esa-cci-lc": "proprietary",
    "usgs-lcmap-conus-v13": "proprietary",
    "heights": "CC0-1.0",
}


class CatalogueServer(ThreadingHTTPServer):
    """Serves the added items, and the files in `directory`.

    Attributes:
        requests: The path of each request so far.
        failures: By a substring of a path, how many more requests for it get status 503.
        stalls: By a substring of a path, how many more requests for it get no response.
        expired_item_ids: Their asset URLs get status 403 until the item is searched for by its id.
    """

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), RequestHandler)
        self.directory = directory
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items = []
        self.requests = []
        self.failures = {}
        self.stalls = {}
        self.expired_item_ids = set()
        self.bytes_sent = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_item(self, collection, item_id, properties, assets, transform, crs):
        """`assets` maps each asset's name to its values and its nodata value."""
        for asset_name, (values, nodata) in assets.items():
            path = self.directory / f"{item_id}-{asset_name}.tif"
            write_raster(path, values, transform, crs, nodata, driver="COG")
        with rasterio.open(path) as file:
            bbox = transform_bounds(crs, "EPSG:4326", *file.bounds)
        self.items.append(
            {
                "type": "Feature",
                "stac_version": "1.0.0",
                "id": item_id,
                "collection": collection,
                "bbox": bbox,
                "geometry": shapely.box(*bbox).__geo_interface__,
                "links": [],
                "properties": properties,
                "assets": list(assets),
            }
        )

    def search_items(self, query):
        """Return one page of the items that match `query`."""
        self.expired_item_ids -= set(query.get("ids", []))
        start, end = query.get("datetime", "0/9").split("/")
        matches = [
            item
            for item in self.items
            if item["collection"] in query["collections"]
            and item["id"] in query.get("ids", [item["id"]])
            and shapely.box(*item["bbox"]).intersects(shapely.box(*query.get("bbox", item["bbox"])))
            and item["properties"].get("end_datetime", item["properties"]["datetime"]) >= start
            and item["properties"].get("start_datetime", item["properties"]["datetime"]) <= end
        ]
        offset = query.get("token", 0)
        next_offset = offset + PAGE_SIZE
        next_link = {
            "rel": "next",
            "href": f"{self.url}/search",
            "method": "POST",
            "body": query | {"token": next_offset},
        }
        page = matches[offset:next_offset]
        return {
            "type": "FeatureCollection",
            "features": [item | {"assets": self.build_assets(item)} for item in page],
            "links": [next_link] if next_offset < len(matches) else [],
        }

    def build_assets(self, item):
        signature = "expired" if item["id"] in self.expired_item_ids else "valid"
        return {
            name: {"href": f"{self.url}/data/{item['id']}-{name}.tif?sig={signature}"}
            for name in item["assets"]
        }

    def build_document(self, path):
        """Return the collection that `path` names, or else the root catalogue."""
        common_fields = {
            "stac_version": "1.0.0",
            "description": "For tests",
            "id": path.rpartition("/")[2] or "root",
        }
        if common_fields["id"] in COLLECTION_LICENCES:
            extent = {
                "spatial": {"bbox": [[-180, -90, 180, 90]]},
                "temporal": {"interval": [[None, None]]},
            }
            return common_fields | {
                "type": "Collection",
                "license": COLLECTION_LICENCES[common_fields["id"]],
                "extent": extent,
                "links": [],
            }
        search_link = {
            "rel": "search",
            "href": f"{self.url}/search",
            "type": "application/geo+json",
            "method": "POST",
        }
        links = [search_link, {"rel": "data", "href": f"{self.url}/collections"}]
        return common_fields | {
            "type": "Catalog",
            "conformsTo": CONFORMANCE_CLASSES,
            "links": links,
        }


def list_active_faults(remaining_counts, path):
    """Return the keys of `remaining_counts` that occur in `path` and are not yet used up."""
    return [pattern for pattern, count in remaining_counts.items() if count and pattern in path]


class RequestHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def send_reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def do_GET(self):
        server = self.server
        url = urlparse(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(url.path)
        if patterns := list_active_faults(server.failures, url.path):
            server.failures[patterns[0]] -= 1
            return self.send_reply(503)
        if patterns := list_active_faults(server.stalls, url.path):
            server.stalls[patterns[0]] -= 1
            return time.sleep(STALL_SECONDS)
        is_collection = url.path.startswith("/collections/")
        if is_collection and url.path.split("/")[2] not in COLLECTION_LICENCES:
            return self.send_reply(404)
        if url.path.startswith("/data/"):
            return self.send_file(url)
        document = (
            server.search_items(json.loads(body)) if body else server.build_document(url.path)
        )
        return self.send_reply(200, json.dumps(document).encode(), Content_Type="application/json")

    def send_file(self, url):
        path = self.server.directory / url.path.rpartition("/")[2]
        if parse_qs(url.query).get("sig") != ["valid"]:
            return self.send_reply(403)
        if not path.exists():
            return self.send_reply(404)
        content = path.read_bytes()
        if byte_range := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            first = int(byte_range[1])
            last = min(int(byte_range[2]), len(content) - 1)
            if first > last:
                return self.send_reply(416)
            self.server.bytes_sent += last - first
            return self.send_reply(
                206, content[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(content)}"
            )
        return self.send_reply(200, content, Accept_Ranges="bytes")

    do_HEAD = do_POST = do_GET
