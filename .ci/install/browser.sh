# The browser for the tests of the web page. Playwright drives it, and downloads none of its own.
from_debian chromium
