"""A headless Chromium for the viewer's tests."""

import pytest

_UNWANTED_FEATURES = (
    # For every window, Chromium would load its address bar's pop-ups and start a spare process.
    "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "PreloadTopChromeWebUI",
    "InitialWebUI", "WebUIReloadButton", "SpareRendererForSitePerProcess",
    # This list replaces Playwright's, which turns these off.
    "AimEnabled", "AvoidCorsURLLoaderRestartOnRedirect", "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades",
    "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PaintHolding",
    "PreconnectToSearch", "SuppressFullscreenFromUnfocusedView", "ThirdPartyStoragePartitioning",
)  # fmt: skip
_SWITCHES = (
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={','.join(_UNWANTED_FEATURES)}",
)


@pytest.fixture(scope="module")  # a wider scope would leave its event loop in async tests' way
def browser(tmp_path_factory):
    """One browser for all of a module's tests, which are skipped if there is none."""
    from playwright.sync_api import expect  # slow to import

    from benchmarks.browser import CHROMIUM, NO_CHROMIUM, chromium

    if not CHROMIUM:
        pytest.skip(NO_CHROMIUM)
    expect.set_options(timeout=30_000)  # to end a hang, not to measure speed
    with chromium(tmp_path_factory.mktemp("browser"), _SWITCHES) as browser:
        yield browser
