"""Timeouts and retries, for servers that fail for minutes, stall, or serve a corrupt file."""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread

import rasterio
import requests

from lucflow.core.errors import SourceError, StudyError
from lucflow.core.progress import log

TIMEOUT_SECONDS = 60  # without receiving any data
RETRY_DELAYS: tuple[float, ...] = (1, 3, 9, 27, 60, 120, 180, 200)  # seconds; ten minutes in total
_MAX_ATTEMPTS_PER_ASSET = 3
_PROBE_BYTES = 1 << 16
_TRANSIENT_STATUS_CODES = (408, 429)


class CorruptAssetError(SourceError):
    """The server responds, but the file is missing, forbidden, truncated or not a raster."""


def _build_gdal_options() -> dict[str, str]:
    return {
        "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
        "GDAL_HTTP_CONNECTTIMEOUT": str(TIMEOUT_SECONDS),
        "GDAL_HTTP_LOW_SPEED_TIME": str(TIMEOUT_SECONDS),
        "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
        # Otherwise GDAL caches a failure, and a retry never reaches the server.
        "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/",
        "AWS_NO_SIGN_REQUEST": "NO" if "AWS_ACCESS_KEY_ID" in os.environ else "YES",
    }


def _is_reachable(url: str) -> bool:
    """Probe `url`, because GDAL's errors do not distinguish a corrupt file from an outage."""
    headers = {"Range": f"bytes=0-{_PROBE_BYTES}"}
    try:
        with requests.get(url, headers=headers, timeout=TIMEOUT_SECONDS, stream=True) as response:
            next(response.iter_content(_PROBE_BYTES), None)
            status_code = response.status_code
            return status_code < 500 and status_code not in _TRANSIENT_STATUS_CODES
    except requests.RequestException:
        return False


def call_with_timeout[T](function: Callable[[], T], timeout_seconds: float) -> T:
    """Run `function`, which has no timeout, in a daemon thread that is not cancelled on timeout.

    Raises:
        TimeoutError: `function` did not return within `timeout_seconds`.
    """
    future: Future[T] = Future()

    def run_function() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run_function, daemon=True).start()
    return future.result(timeout_seconds)


def call_with_retries[T](
    description: str,
    attempt: Callable[[list[str]], T],
    extra_errors: tuple[type[Exception], ...] = (),
) -> T:
    """Call `attempt` until it succeeds, and wait for each of RETRY_DELAYS between the calls.

    Args:
        description: The operation, for log and error messages.
        attempt: Receives a list, to which it appends each URL before reading it.
        extra_errors: Exception types to retry besides StudyError, OSError and ValueError.

    Raises:
        CorruptAssetError: Consecutive attempts failed although the last URL was reachable.
        SourceError: All attempts failed.
    """
    retryable_errors: tuple[type[Exception], ...] = (StudyError, OSError, ValueError, *extra_errors)
    asset_failure_count = 0
    for delay in (*RETRY_DELAYS, None):
        urls: list[str] = []
        try:
            with rasterio.Env(**_build_gdal_options()):
                return attempt(urls)
        except retryable_errors as error:
            cause = str(error.__cause__ or error) or "no reply, or an error"
        asset_failure_count = asset_failure_count + 1 if urls and _is_reachable(urls[-1]) else 0
        if asset_failure_count == _MAX_ATTEMPTS_PER_ASSET:
            raise CorruptAssetError(cause)
        if delay is not None:
            log.info("%s failed; retrying in %g s: %s", description, delay, cause)
            time.sleep(delay)
    raise SourceError(
        f"{description} failed {len(RETRY_DELAYS) + 1} times: {cause}\nCheck the network and the "
        "URL, and run again. What was fetched so far is kept."
    )
